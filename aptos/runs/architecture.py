"""What a model is built from. Weights are loaded into a model that is built from this again."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from aptos.base.errors import InputError
from aptos.base.grades import Lesion

Loss = Literal["ordinal", "regression", "softmax"]


@dataclass(frozen=True)
class Architecture:
    __pydantic_config__: ClassVar = {"extra": "forbid"}

    backbone: str = "efficientnetv2_b0"
    strides: tuple[Literal[8, 16, 32], ...] = (8, 16)
    width: int = 128
    dropout: float = 0.2
    loss: Loss = "ordinal"
    # What it has learned besides the grade.
    lesions: tuple[Lesion, ...] = ()
    oedema: bool = False

    def __post_init__(self) -> None:
        if not self.strides:
            raise InputError("strides must name at least one of 8, 16 and 32")
        if not 1 <= self.width <= 4096:
            raise InputError(f"width must be from 1 to 4096, not {self.width}")
        if not 0 <= self.dropout < 1:
            raise InputError(f"dropout must be at least 0 and below 1, not {self.dropout}")
