"""Names for the types in signatures."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ._C.core import Tensor

Data: TypeAlias = Tensor | np.ndarray[Any, Any]
Operand: TypeAlias = Data | float | np.number[Any]
Example: TypeAlias = Data | Sequence[Data] | None
Path: TypeAlias = str | os.PathLike[str]
Sizes: TypeAlias = int | Sequence[int]


class ValuesAndIndices(NamedTuple):
    """What `max`, `min`, `sort` and `topk` give along an axis."""

    values: Tensor
    indices: Tensor
