"""Metrics, thresholds, calibration and intervals."""
