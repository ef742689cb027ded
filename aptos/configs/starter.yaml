# aptos train LABELS... --images DIR... --masks DIR --out RUN --config starter, as in `make starter`
# Two AMD EPYC cores, at most an hour for IDRiD and DeepDRiD. docs/starter.md has the scores.

preprocessing:
  size: 448
stages:
  - {train: top, epochs: 10, learning_rate: 0.001}
augmentation:
  clip: 0.5
  sharpness: 0.3
  compression: 0.2
  pigment: 0.8
  artefacts: 0.5
  noise: 0.4
  resolution: 0.6
worse_field: true
balance_cameras: 0
validation: 0.15
