"""The submission file and the offline bundle."""
