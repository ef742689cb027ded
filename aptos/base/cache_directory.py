"""The directory for files that aptos can recompute."""

import os
from pathlib import Path


def get_cache_directory() -> Path:
    return Path(os.environ.get("APTOS_CACHE") or Path.home() / ".cache" / "aptos")
