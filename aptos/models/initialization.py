"""Building a model whose weights will be loaded, without drawing random initial values."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
from keras.initializers import VarianceScaling

_PATCH_LOCK = threading.Lock()


@contextmanager
def skip_kernel_initialization() -> Iterator[None]:
    """Initialize the kernels that this thread creates with zeros.

    JAX compiles a random number generator for each kernel shape, which takes most of a minute for
    an EfficientNet, and `keras.applications` has no parameter for the initializer.
    """
    with _PATCH_LOCK:
        thread_id, draw_kernel = threading.get_ident(), VarianceScaling.__call__

        def initialize(self: Any, shape: tuple[int, ...], dtype: Any = None, **options: Any) -> Any:
            if threading.get_ident() == thread_id:
                return np.zeros(shape, dtype or "float32")
            return draw_kernel(self, shape, dtype, **options)

        with patch.object(VarianceScaling, "__call__", initialize):
            yield
