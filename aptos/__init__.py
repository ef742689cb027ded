"""Diabetic retinopathy grading from fundus photographs. Research software, not a medical device."""

import os
from typing import TYPE_CHECKING, Any

from aptos.base.errors import InputError

if TYPE_CHECKING:
    from aptos.inference.grader import Grader

__all__ = ["Grader", "InputError"]
__version__ = "0.3.0"

# Each library reads its switch once, on import. The first two would otherwise call home.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Both would otherwise take nearly all of a GPU's memory at once.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")


def __getattr__(name: str) -> Any:
    """Import the grader on first use, so that `aptos --help` loads nothing heavy."""
    if name != "Grader":
        raise AttributeError(f"module 'aptos' has no attribute {name!r}")
    from aptos.inference.grader import Grader

    return Grader
