"""Importing Keras without TensorFlow's log lines, which come before its own switch is read."""

import os
import re
import sys
import tempfile
from importlib import import_module
from importlib.util import find_spec

LOG_LINE = re.compile(rb"[IWE]\d{4} |[\d-]{10} [\d:.]+: [IWE] |WARNING: All log messages before")


def import_keras() -> None:
    """Whatever else is written to standard error meanwhile is passed on afterwards."""
    if "keras" in sys.modules:
        return
    terminal = os.dup(2)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        try:
            if import_module("keras").backend.backend() == "tensorflow":
                import_module("tensorflow").config.list_physical_devices()
            elif find_spec("tensorflow"):  # Keras imports it later even for another backend.
                import_module("tensorflow")
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)
            log.seek(0)
            os.write(2, b"".join(line for line in log if not LOG_LINE.match(line)))
