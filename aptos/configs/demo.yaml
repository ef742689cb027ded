# aptos train train.csv --images train_images --out runs/demo --config demo
# Small and quick, for the demo's drawn eyes. Real photographs need the default config.

preprocessing:
  size: 224
stages:
  - {train: top, epochs: 5, learning_rate: 0.002}
