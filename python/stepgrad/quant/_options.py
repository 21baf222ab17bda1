"""The options of a grid, under the library's names or PyTorch's."""

from typing import Any, TypedDict

from .._C.core import dtype
from .._C.quant import GridSpec

_SCHEMES = {
    "per_tensor_affine": "affine",
    "per_tensor_symmetric": "symmetric",
    "per_channel_affine": "affine",
    "per_channel_symmetric": "symmetric",
    "per_channel_affine_float_qparams": "float_zero_point",
}


class GridOptions(TypedDict, total=False):
    """The arguments of GridSpec, with PyTorch's `qscheme` and `ch_axis`."""

    dtype: dtype
    scheme: str
    quant_min: int | None
    quant_max: int | None
    reduce_range: bool
    axis: int | None
    group_size: int
    code_stride: int
    qscheme: str
    ch_axis: int


def spec_from(spec: GridSpec | None, given: GridOptions, **defaults: Any) -> GridSpec:
    """A constructor takes a GridSpec, or the options for one."""
    if spec is not None:
        if given or not isinstance(spec, GridSpec):
            raise TypeError("expected either a GridSpec, or its options by keyword")
        return spec
    options: dict[str, Any] = {**defaults, **given}
    if "ch_axis" in options:
        options["axis"] = options.pop("ch_axis")
    if (qscheme := options.pop("qscheme", None)) is not None:
        if qscheme not in _SCHEMES:
            raise ValueError(f"got qscheme {qscheme!r}, expected one of {', '.join(_SCHEMES)}")
        options["scheme"] = _SCHEMES[qscheme]
        options["axis"] = options.get("axis", 0) if "channel" in qscheme else None
    return GridSpec(**options)
