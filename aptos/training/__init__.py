"""The plan of a run, augmentation, batches, and the stages that need Keras."""
