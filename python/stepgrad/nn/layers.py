"""Layers with weights. Their options are attributes, as in PyTorch."""

from collections.abc import Callable
from typing import Any, ClassVar

from .._C import functional as F
from .._C import nn as native
from .._C.core import Tensor
from .._typing import Sizes
from ..autograd import no_grad
from .module import Module

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "Embedding",
    "Linear",
    "MultiheadAttention",
]


class _Weighted(Module):
    weight: Tensor

    def _make(self, place: tuple[Any, Any], make: Callable[..., native.Native], *args: Any) -> None:
        self._start(make, *args)
        self.to(*place)
        if type(self).reset_parameters is not _Weighted.reset_parameters:
            self.reset_parameters()

    @no_grad()
    def reset_parameters(self) -> None:
        """Draws the weight and the bias anew."""
        if self._construction is None:
            raise RuntimeError("this layer is part of another; use the functions of nn.init")
        make, *args = self._construction
        for name, value in make(*args).parameters({}):
            getattr(self, name).copy_(value)


class Linear(_Weighted):
    """input @ weight.T + bias."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self._make((device, dtype), native.linear, in_features, out_features, bool(bias))


class _ConvNd(_Weighted):
    padding_mode = "zeros"
    transposed: ClassVar[bool] = False
    _axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if padding_mode != "zeros":
            raise ValueError(f"got padding_mode {padding_mode!r}; call functional.pad before it")
        sizes = (in_channels, out_channels, kernel_size, stride)
        amount = 0 if isinstance(padding, str) else padding
        self._make(
            (device, dtype),
            native.conv,
            self._axes,
            False,
            *sizes,
            amount,
            0,
            dilation,
            groups,
            bool(bias),
        )
        if isinstance(padding, str) and padding != "valid":
            self._pad_to_keep_size(padding)

    def _pad_to_keep_size(self, padding: str) -> None:
        reach = [d * (k - 1) for d, k in zip(self.dilation, self.kernel_size, strict=True)]
        if padding != "same" or max(self.stride) > 1 or any(each % 2 for each in reach):
            raise ValueError(
                f"got padding {padding!r}, expected numbers, 'valid', or 'same' with stride 1 and "
                "an odd kernel"
            )
        self.padding = tuple(each // 2 for each in reach)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        convolve = (F.conv1d, F.conv2d, F.conv3d)[self._axes - 1]
        return convolve(input, weight, bias, self.stride, self.padding, self.dilation, self.groups)


class _ConvTransposeNd(_ConvNd):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        *,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        sizes = (in_channels, out_channels, kernel_size, stride, padding, output_padding, dilation)
        self._make((device, dtype), native.conv, self._axes, True, *sizes, groups, bool(bias))


class Conv1d(_ConvNd):
    """A convolution of [batch, channels, length]."""

    _axes = 1


class Conv2d(_ConvNd):
    """A convolution of [batch, channels, height, width]."""

    _axes = 2


class Conv3d(_ConvNd):
    """A convolution of [batch, channels, depth, height, width]."""

    _axes = 3


class ConvTranspose1d(_ConvTransposeNd):
    """A transposed convolution over one axis."""

    _axes = 1


class ConvTranspose2d(_ConvTransposeNd):
    """A transposed convolution over two axes."""

    _axes = 2


class ConvTranspose3d(_ConvTransposeNd):
    """A transposed convolution over three axes."""

    _axes = 3


class Embedding(_Weighted):
    """Looks up a row of `weight` for each index."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self._make((device, dtype), native.embedding, num_embeddings, embedding_dim, padding_idx)


class MultiheadAttention(Module):
    """Attention with projections. It returns the output, and None for the attention weights."""

    out_proj: Linear

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        batch_first: bool = False,
    ) -> None:
        self._start(native.attention, embed_dim, num_heads, dropout, bool(bias), batch_first)
        self.embed_dim, self.num_heads = embed_dim, num_heads

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        *,
        is_causal: bool = False,
    ) -> tuple[Tensor, Any]:
        """In a bool mask, True forbids. `is_causal` needs no mask."""
        inputs = [query, key, value, key_padding_mask, None if is_causal else attn_mask]
        return native.attend(self, inputs, is_causal), None
