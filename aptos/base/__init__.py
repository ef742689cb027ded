"""Errors, the grade scale, safe outputs and locks, threads and progress."""
