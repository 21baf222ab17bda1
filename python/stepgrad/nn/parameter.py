"""Where PyTorch keeps `Parameter`."""

from .._C.core import Parameter as Parameter
