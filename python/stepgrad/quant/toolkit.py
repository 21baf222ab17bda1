"""AdaRound's quantizer, equalization, and the whole-model uniform quantizer."""

from collections.abc import Sequence
from typing import Any

from .._C import quant_parts as native
from .._C.core import Tensor, dtype
from .._C.quant import Equalized, QuantizedState, restore_quantized_state
from ..nn.module import Module
from .observers import MinMaxObserver, Observer
from .quantizers import FakeQuantize

__all__ = ["AdaRoundFakeQuantize", "UniformQuantizer", "equalize"]


class AdaRoundFakeQuantize(FakeQuantize):
    """Learns whether to round each weight down or up (Nagel et al. 2020). See `adaround`."""

    V: Tensor

    def __init__(self, shape: Sequence[int], observer: Observer | None = None) -> None:
        observer = observer or MinMaxObserver(dtype=dtype.int8, scheme="symmetric")
        self._start(native.adaround_quantizer, shape, observer)

    def use_soft_rounding(self, soft: bool = True) -> None:
        """Sets whether training rounds softly. Evaluation never does."""
        native.use_soft_rounding(self, soft)

    def soft_offsets(self) -> Tensor:
        """How far up each weight is rounded, from 0 to 1."""
        return native.soft_offsets(self)

    def rounding_penalty(self, beta: float) -> Tensor:
        """It is 0 once every offset is 0 or 1."""
        return native.rounding_penalty(self, beta)


def equalize(model: Module, batches: Any, *, fold_only: bool = False) -> list[Equalized]:
    """Evens out each layer's input channels against its weight's columns. Call it before `prepare`.

    The float function stays. `fold_only` passes over the layers that would need a hook.
    """
    layers = native.equalize(model, batches, fold_only)
    for layer in layers:
        if layer.folded_into is None:
            model.get_submodule(layer.path)._changed_by = "equalize"
    return layers


class UniformQuantizer:
    """Quantizes each large parameter of a model between its own extremes, to make it small.

    Evaluation uses quantized weights, and with `qat` so does training. The float weights never
    change. `min_size` is in MiB, `exclude` holds glob patterns, `float16` is for the parameters
    that are left, and `detect_bound` counts tied ones once. Sizes are in MiB.
    """

    def __init__(
        self,
        model: Module,
        bits: float = 8,
        min_size: float = 0.01,
        float16: bool = False,
        qat: bool = False,
        exclude: Sequence[str] = (),
        detect_bound: bool = True,
    ) -> None:
        options = (bits, min_size, float16, qat, exclude, detect_bound)
        self._native = native.Uniform(model._native, *options)
        self.model, self.bits = model, bits
        self._hooked = [x for x in model.modules() if "_changed_by" not in vars(x)]
        for module in self._hooked:
            module._changed_by = "UniformQuantizer"

    def detach(self) -> None:
        """Removes the hooks."""
        self._native.detach()
        while self._hooked:
            del self._hooked.pop()._changed_by

    def quantized_names(self) -> list[str]:
        """The parameters that it quantizes."""
        return self._native.quantized_names()

    def model_size(self) -> float:
        """`bits` for each quantized element, and 32 or 16 for each other."""
        return self._native.model_size()

    def true_model_size(self) -> float:
        """The same, since `bits` is whole."""
        return self._native.true_model_size()

    def packed_model_size(self) -> float:
        """Of the file that the packed state makes."""
        return self._native.packed_model_size()

    def compressed_model_size(self, compress_level: int = -1) -> float:
        """Of the unpacked state after zlib."""
        return self._native.compressed_model_size(compress_level)

    def get_quantized_state(self, packed: bool = True) -> QuantizedState:
        """All parameters and buffers, as evaluation would use them now."""
        return self._native.get_quantized_state(packed)

    def restore_quantized_state(self, state: QuantizedState) -> None:
        """Writes a state's values into the model."""
        restore_quantized_state(self.model, state)

    def __repr__(self) -> str:
        return repr(self._native)
