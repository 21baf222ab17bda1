"""`save` and `load`, and what pickle needs."""

import contextlib
import copyreg
import json
import os
import pathlib
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

from ._C.core import Parameter, Tensor, load_safetensors, save_safetensors, tensor
from ._typing import Path

STRUCTURE, VERSION = "stepgrad.structure", 1

# The extension's functions pickle by name, as Python's do. Their type is the extension's own.
copyreg.pickle(type(tensor), lambda function: function.__name__)


def save(obj: Any, f: Path | BinaryIO) -> None:
    """Writes a state dict, or any nest of dicts, lists, tuples, tensors, numbers and strings.

    The file is safetensors, so loading it runs no code. A write to a path is atomic.
    """
    if not isinstance(f, str | os.PathLike):
        with _scratch_file() as path:
            save(obj, path)
            f.write(path.read_bytes())
        return None
    is_flat = isinstance(obj, Mapping) and all(
        isinstance(name, str) and isinstance(value, Tensor) for name, value in obj.items()
    )
    if is_flat:
        return save_safetensors(f, obj)
    tensors: dict[str, Tensor] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, Tensor | np.ndarray):
            tensors[str(len(tensors))] = tensor(value)
            return {"tensor" if isinstance(value, Tensor) else "array": str(len(tensors) - 1)}
        if isinstance(value, Mapping):
            return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            return {"list" if isinstance(value, list) else "tuple": [encode(x) for x in value]}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.number | np.bool_):
            return value.item()
        remedy = "call its own save(path)" if hasattr(value, "save") else "save its state_dict()"
        raise TypeError(f"save: cannot store a {type(value).__name__}; {remedy}")

    structure = json.dumps({"version": VERSION, "root": encode(obj)})
    return save_safetensors(f, tensors, {STRUCTURE: structure})


def load(f: Path | BinaryIO, map_location: Any = None, *, weights_only: bool = True) -> Any:
    """Reads what `save` wrote, or any safetensors file. The other arguments change nothing."""
    if not isinstance(f, str | os.PathLike):
        with _scratch_file() as path:
            path.write_bytes(f.read())
            return load(path)
    tensors, metadata = load_safetensors(f)
    if STRUCTURE not in metadata:
        return tensors

    def decode(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind in ("tensor", "array"):
            return tensors[content] if kind == "tensor" else tensors[content].numpy()
        if kind == "dict":
            return {decode(key): decode(item) for key, item in content}
        return {"list": list, "tuple": tuple}[kind](decode(item) for item in content)

    try:
        structure = json.loads(metadata[STRUCTURE])
        if structure["version"] != VERSION:
            raise ValueError(f"it has version {structure['version']}, expected {VERSION}")
        return decode(structure["root"])
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise OSError(f"load: cannot read the structure in '{f}': {error}") from error


def rebuild_tensor(cls: type[Tensor], values: Any, requires_grad: bool) -> Tensor:
    result = cls.__new__(cls)
    if isinstance(result, Parameter):
        Parameter.__init__(result, tensor(values), requires_grad)
    else:
        Tensor.__init__(result)
        result.data = tensor(values)
        result.requires_grad = requires_grad
    return result


def reduce_through_file(obj: Any) -> tuple[Any, ...]:
    """For an object with `save` and `load`."""
    with _scratch_file() as path:
        obj.save(path)
        return rebuild_through_file, (type(obj), path.read_bytes())


def rebuild_through_file(cls: Any, content: bytes) -> Any:
    with _scratch_file() as path:
        path.write_bytes(content)
        return cls.load(path)


@contextlib.contextmanager
def _scratch_file() -> Iterator[pathlib.Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield pathlib.Path(folder, "file")
