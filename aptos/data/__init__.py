"""Label tables, finding images, duplicates and folds."""
