"""Datasets, and batches of them."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .._C import training
from .._C.core import Generator, Tensor, as_tensor, randint, randperm, stack, tensor
from .._typing import Data


class Dataset:
    """Examples by position. A subclass defines `__len__` and `__getitem__`."""


class TensorDataset(Dataset):
    """Examples along the first axis of tensors or arrays, such as inputs and labels."""

    def __init__(self, *tensors: Data) -> None:
        self.tensors = tuple(as_tensor(x) for x in tensors)
        if len(lengths := {len(x) for x in self.tensors}) != 1:
            raise ValueError(f"TensorDataset: got the lengths {sorted(lengths)}, expected one")

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(x[index] for x in self.tensors)


class Subset(Dataset):
    """The examples of a dataset at these positions."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> Any:
        return self.dataset[self.indices[index]]


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset]:
    """Deals the examples into parts of these sizes, or of these fractions if they add up to 1."""
    total = len(dataset)
    sizes = [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        sizes = [int(total * fraction) for fraction in lengths]
        for i in range(total - sum(sizes)):
            sizes[i % len(sizes)] += 1
    if sum(sizes) != total or min(lengths) < 0:
        raise ValueError(f"random_split: got {list(lengths)}, expected parts of {total} or of 1")
    order = randperm(total, generator=generator).tolist()
    ends = itertools.accumulate(sizes, initial=0)
    return [Subset(dataset, order[start:end]) for start, end in itertools.pairwise(ends)]


def default_collate(batch: list[Any]) -> Any:
    """Stacks examples along a new first axis, within tuples, lists and dicts too."""
    first = batch[0]
    if isinstance(first, Mapping):
        return {key: default_collate([example[key] for example in batch]) for key in first}
    if isinstance(first, tuple | list):
        return [default_collate(list(column)) for column in zip(*batch, strict=True)]
    if isinstance(first, str):
        return batch
    return stack([as_tensor(x) for x in batch]) if hasattr(first, "dtype") else tensor(batch)


class DataLoader:
    """Batches of a dataset, made in the calling thread whatever `num_workers` is.

    As a part of a checkpoint, it goes on in the middle of the pass that was saved.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        generator: Generator | None = None,
    ) -> None:
        self.dataset, self.batch_size, self.collate_fn = dataset, batch_size, collate_fn
        seed = None if generator is None else int(randint(2**31, (), generator=generator))
        self._native = training.IndexLoader(len(dataset), batch_size, shuffle, drop_last, seed)

    def __len__(self) -> int:
        return len(self._native)

    def __iter__(self) -> Iterator[Any]:
        return map(self._batch, self._native)

    def _restarted(self) -> Iterator[Any]:
        """A whole pass that leaves the loader where it is, as calibration takes."""
        return map(self._batch, self._native.restarted())

    def _batch(self, indices: Tensor) -> Any:
        if type(self.dataset) is TensorDataset and self.collate_fn is None:
            return [x.index_select(0, indices) for x in self.dataset.tensors]
        return (self.collate_fn or default_collate)([self.dataset[i] for i in indices.tolist()])

    @property
    def epoch(self) -> int:
        """The passes that ran to their end. `while loader.epoch < 5` can be resumed."""
        return self._native.epoch()
