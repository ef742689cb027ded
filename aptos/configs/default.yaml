# aptos train train.csv --images train_images --out runs/mine
# Two AMD EPYC cores, 4 to 10 minutes for 2,937 APTOS images at 224 pixels. Validation kappa 0.90.
# docs/training.md describes each key, and docs/accuracy.md what each is worth.

preprocessing:
  size: auto
  normalization: graham
model:
  backbone: efficientnetv2_b0
  strides: [8, 16]
  width: 128
  dropout: 0.2
  loss: ordinal
weights: null
start_from: null
stages:
  - {train: top, epochs: 8, learning_rate: 0.001}
mixed_precision: true
batch_size: 16
weight_decay: 0.05
warmup: 0.1
averaged_epochs: 1
augmentation:
  clip: 0.6
  colour: 0.8
  sharpness: 0.5
  compression: 0.5
  pigment: 0
  artefacts: 0
  noise: 0
  resolution: 0
lesions:
  masks: []
  masked: 0.125
  pasted: 0.125
worse_field: false
balance_cameras: 0.5
flips: 4
folds: 1
validation: 0.2
referral_sensitivity: 0.95
unseen: null
teacher: null
teacher_weight: 0.5
unlabelled: []
partial_labels:
  retinopathy: []
  no_retinopathy: []
seed: 0
