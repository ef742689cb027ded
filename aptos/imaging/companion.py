"""Companion files: what a camera exports beside its colour photographs, such as red-free frames.

A companion is marked in its `reason`, so the mark can be read back from any predictions table.
"""

from aptos.imaging.pixels import NOT_FUNDUS

COMPANION_MARKER = "(companion file)"
MONOCHROME_REASON = f"{NOT_FUNDUS}: a red-free or other monochrome frame {COMPANION_MARKER}"


def mark_companion(reason: str) -> str:
    return f"{reason} {COMPANION_MARKER}"


def is_companion(reason: str) -> bool:
    """Return whether a file with this `reason` was never meant to be a colour photograph."""
    return COMPANION_MARKER in reason


def is_monochrome_frame(reason: str) -> bool:
    """Return whether this companion is a photograph of an eye, as opposed to a report or a scan."""
    return MONOCHROME_REASON in reason
