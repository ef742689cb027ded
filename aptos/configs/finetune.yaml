# aptos train train.csv --images train_images --out runs/mine --config finetune
# One AMD EPYC core, about 27 minutes for 2,937 APTOS images. docs/accuracy.md has the scores.

start_from: starter
stages:
  - {train: top, epochs: 3, learning_rate: 0.0005}
augmentation:
  sharpness: 0.3
  compression: 0.3
  pigment: 0.8
  artefacts: 0.3
  noise: 0.4
  resolution: 0.5
worse_field: true
