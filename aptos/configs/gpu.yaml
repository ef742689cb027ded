# aptos train train.csv --images train_images --out runs/gpu --config gpu
# The default recipe made larger, for full-resolution photographs on a GPU with 16 GB or more.
# NOT RUN ON A GPU: its time, memory and score have not been measured, and no value here is tuned.

preprocessing:
  size: 512
model:
  backbone: efficientnetv2_s
stages:
  - {train: head, epochs: 1, learning_rate: 0.001}
  - {train: all, epochs: 12, learning_rate: 0.0003}
worse_field: true
folds: 5
