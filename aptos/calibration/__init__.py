"""Fitting a grader's decision to held-out scores: after training, on a new camera, for a blend."""
