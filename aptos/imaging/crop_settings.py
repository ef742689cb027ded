"""How a crop is made. These settings travel with a model's weights.

They are a plain record so that grading need not import pydantic. `aptos.config` validates them.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

from aptos.base.errors import InputError

# Raise this with any change to decoding, cropping, normalizing or the fingerprint.
CROP_VERSION = 1
# The sizes that a run chooses among when its config leaves that to the photographs.
AUTO_SIZES = range(224, 449, 32)
Normalization = Literal["none", "graham", "clahe"]


@dataclass(frozen=True)
class Preprocessing:
    __pydantic_config__: ClassVar = {"extra": "forbid"}

    size: int = 224
    normalization: Normalization = "graham"

    def __post_init__(self) -> None:
        if self.size % 32 or not 64 <= self.size <= 2048:
            raise InputError(f"size must be a multiple of 32 from 64 to 2048, not {self.size}")
        if self.normalization not in get_args(Normalization):
            raise InputError(f"normalization must be one of {get_args(Normalization)}")
