"""A run folder: its file names, its card, its decision, and migrations of older formats."""
