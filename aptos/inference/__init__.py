"""Engines, the one scoring function, the grader, long jobs and patients."""
