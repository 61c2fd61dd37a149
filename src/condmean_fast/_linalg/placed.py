"""Matrices among neighbours that know their positions."""

from dataclasses import dataclass

from .._typing import Array
from .pair_matrix import PairMatrices
from .pairs import Pairs
from .permuted import Permuted
from .positions import Positions
from .structure import Scaled, Structure


@dataclass(frozen=True, eq=False)
class Placed(Permuted):
    inner: PairMatrices
    positions: Positions


def placed_entries(stack: Structure) -> tuple[Positions, Pairs, Array] | None:
    """The positions, pairs and values (m, pairs), if the stack is of such matrices."""
    placed = stack.inner if isinstance(stack, Scaled) else stack
    if not isinstance(placed, Placed):
        return None
    pairs = placed.inner.pairs
    values = placed.inner.plus_diagonal(0).values
    if isinstance(stack, Scaled):
        values = pairs.scaled(values, placed.order.inward(stack.scale))
    return placed.positions, pairs, values
