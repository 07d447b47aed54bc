"""The types of the built-in strategies' parameters, with the bounds that a run checks first."""

from __future__ import annotations

from typing import Annotated, NamedTuple


class Bounds(NamedTuple):
    least: float
    most: float


Count = Annotated[int, Bounds(1, 1000)]
SmallCount = Annotated[int, Bounds(1, 100)]
Share = Annotated[float, Bounds(0, 1)]
# At 0, all the samples would be one sample.
Temperature = Annotated[float, Bounds(0.01, 2)]

#: Shared, so that every strategy draws on the same pool of samples.
POOL_TEMPERATURE = 0.7
