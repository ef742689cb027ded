"""The `predict` job: its result cache, its tables, the lesion maps and the review page."""
