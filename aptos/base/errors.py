"""The failures that are reported as a message rather than a traceback."""

from collections.abc import Sequence


class InputError(ValueError):
    """The input or the call is wrong. The command exits with status 2."""


class JobError(RuntimeError):
    """The job failed for a known cause that is not the input. The command exits with status 1."""


class NotLearnedError(JobError):
    """The held-out scores say nothing about the labels."""


class OutOfTimeError(JobError):
    """Training stopped in good order, because another epoch would pass the time limit."""


def some(items: Sequence[object], limit: int = 5, separator: str = ", ") -> str:
    """The first few items, for a message, and how many were left out."""
    shown = separator.join(str(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown}{separator}and {len(items) - limit:,} more"


def lines(items: Sequence[object]) -> str:
    """`some`, each on an indented line of its own."""
    return "\n  " + some(items, separator="\n  ")
