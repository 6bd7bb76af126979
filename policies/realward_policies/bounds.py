"""The ranges of numbers that many settings share."""

from typing import Annotated

from pydantic import Field

Fraction = Annotated[float, Field(ge=0, le=1)]
Discount = Annotated[float, Field(ge=0, lt=1)]
LearningRate = Annotated[float, Field(gt=0, le=1)]
BatchSize = Annotated[int, Field(ge=1, le=1_048_576)]
Width = Annotated[int, Field(ge=1, le=8192)]
Widths = Annotated[list[Width], Field(min_length=1, max_length=16)]
