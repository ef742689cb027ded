"""The type of an array that is not a picture."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
