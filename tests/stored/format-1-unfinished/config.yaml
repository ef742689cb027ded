preprocessing:
  size: 128
  normalization: graham
model:
  backbone: efficientnetv2_b0
  strides:
  - 8
  width: 16
  dropout: 0.2
  loss: ordinal
weights: null
start_from: null
stages:
- train: head
  epochs: 4
  learning_rate: 0.01
batch_size: 8
weight_decay: 0.05
warmup: 0.1
augmentation:
  clip: 0.6
  colour: 0.8
  sharpness: 0.5
  compression: 0.5
balance_cameras: 0.5
flips: 4
folds: 1
validation: 0.2
referral_sensitivity: 0.95
teacher: null
teacher_weight: 0.5
unlabelled: []
seed: 0
