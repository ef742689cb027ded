# aptos train ... --config starter-refine --set start_from=RUN, the second round of `make starter`
# One AMD EPYC core, about 40 minutes for IDRiD and DeepDRiD. docs/starter.md has the scores.

stages:
  - {train: top, epochs: 6, learning_rate: 0.0006}
augmentation:
  clip: 0.5
  sharpness: 0.2
  compression: 0.1
  pigment: 0.8
  artefacts: 0.3
  noise: 0.4
  resolution: 0.55
lesions:
  pasted: 0.0625
worse_field: true
balance_cameras: 0
validation: 0.15
referral_sensitivity: 0.9
