"""Autodiff for quantization-aware training, with PyTorch's names."""

import builtins as _builtins
import math as _math
import os as _os

from . import _C, _typing
from . import autograd as autograd
from . import cuda as cuda
from . import errors as errors
from . import nn as nn
from . import optim as optim
from . import quant as quant
from . import utils as utils
from ._C.core import *
from ._C.quant import quantize_per_channel as quantize_per_channel
from ._C.quant import quantize_per_tensor as quantize_per_tensor
from ._C.quant import quantize_per_tensor_dynamic as quantize_per_tensor_dynamic
from ._serialization import load as load
from ._serialization import save as save
from .autograd import enable_grad as enable_grad
from .autograd import inference_mode as inference_mode
from .autograd import no_grad as no_grad
from .autograd import set_grad_enabled as set_grad_enabled
from .cuda import backends as backends
from .cuda import device as device

__version__ = _C.version

bool = _C.core.dtype.bool_
uint8 = quint8 = _C.core.dtype.uint8
int8 = qint8 = _C.core.dtype.int8
int16 = short = _C.core.dtype.int16
int32 = int = _C.core.dtype.int32
int64 = long = _C.core.dtype.int64
float32 = float = _C.core.dtype.float32
float64 = double = _C.core.dtype.float64

contiguous_format = _C.core.memory_format.contiguous_format
channels_last = _C.core.memory_format.channels_last

per_tensor_affine = "per_tensor_affine"
per_tensor_symmetric = "per_tensor_symmetric"
per_channel_affine = "per_channel_affine"
per_channel_symmetric = "per_channel_symmetric"
per_channel_affine_float_qparams = "per_channel_affine_float_qparams"

Size = tuple  # type: ignore[type-arg]
inf, nan, pi = _math.inf, _math.nan, _math.pi


def is_tensor(obj: object) -> _builtins.bool:
    """Whether it is a Tensor."""
    return isinstance(obj, _C.core.Tensor)


def fake_quantize_per_tensor_affine(
    input: _typing.Data,
    scale: _typing.Operand,
    zero_point: _typing.Operand,
    quant_min: _builtins.int,
    quant_max: _builtins.int,
) -> _C.core.Tensor:
    """`quant.fake_quantize` with one scale, under PyTorch's keywords."""
    return quant.fake_quantize(input, scale, zero_point, quant_min, quant_max)


def fake_quantize_per_channel_affine(
    input: _typing.Data,
    scale: _typing.Operand,
    zero_point: _typing.Operand,
    axis: _builtins.int,
    quant_min: _builtins.int,
    quant_max: _builtins.int,
) -> _C.core.Tensor:
    """`quant.fake_quantize` with a scale for each index along `axis`, in PyTorch's order."""
    return quant.fake_quantize(input, scale, zero_point, quant_min, quant_max, axis)


# OpenMP's threads do not survive a fork, and a child that asked for them would wait forever.
_os.register_at_fork(after_in_child=lambda: _C.core.set_num_threads(1))
