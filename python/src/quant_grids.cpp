// Grids, and the functions that put tensors on them.
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/packing/pack.hpp>
#include <stepgrad/quant/quantized/quantized_tensor.hpp>

#include "arrays.hpp"
#include "quant.hpp"

namespace stepgrad::python {

/// A scale or zero point for each slice: a tensor, an array, a list or a number.
struct Values : Tensor {};
STEPGRAD_CONVERSION(Values, "stepgrad._typing.Operand | collections.abc.Sequence[float]", "");

std::optional<Values> Conversion<Values>::from(nb::handle object) {
  if (nb::isinstance<Tensor>(object)) return Values{nb::cast<Tensor>(object)};
  const Tensor values = copy_of(object);
  return Values{values.dtype() == float64 ? copy_of(object, float32) : values};
}

namespace {

using namespace quant;
using Integer = std::optional<int64_t>;

const std::initializer_list<std::pair<const char*, Scheme>> schemes{
    {"affine", Scheme::affine},
    {"symmetric", Scheme::symmetric},
    {"float_zero_point", Scheme::float_zero_point}};

std::string scheme_name(const GridSpec& spec) { return name_of(spec.scheme, schemes); }

void bind_spec(nb::module_& module) {
  nb::class_<GridSpec>(module, "GridSpec",
                       "All about a grid that is chosen before any data is seen.")
      .def(
          "__init__",
          [](GridSpec* self, std::optional<DType> dtype, const std::string& scheme,
             Integer quant_min, Integer quant_max, bool reduce_range, Integer axis,
             int64_t group_size, int64_t stride) {
            const GridSpec spec{dtype,        choose("scheme", scheme, schemes),
                                quant_min,    quant_max,
                                reduce_range, axis,
                                group_size,   stride};
            spec.range();
            new (self) GridSpec(spec);
          },
          "dtype"_a = nb::none(), "scheme"_a = "affine", "quant_min"_a = nb::none(),
          "quant_max"_a = nb::none(), "reduce_range"_a = false, "axis"_a = nb::none(),
          "group_size"_a = 0, "code_stride"_a = 1,
          "`scheme` is 'affine', 'symmetric' or 'float_zero_point'. The codes are those of "
          "`dtype`, "
          "or else 0 to 255, unless given. With `axis` there is a scale for each index along it.")
      .def_prop_ro("dtype",
                   [](const GridSpec& spec) { return spec.dtype.value_or(spec.range().dtype()); })
      .def_prop_ro("scheme", scheme_name)
      .def_prop_ro("quant_min", [](const GridSpec& spec) { return spec.range().min; })
      .def_prop_ro("quant_max", [](const GridSpec& spec) { return spec.range().max; })
      .def_prop_ro("bits", [](const GridSpec& spec) { return spec.range().bits(); })
      .def_ro("axis", &GridSpec::axis)
      .def_ro("group_size", &GridSpec::group_size)
      .def_ro("code_stride", &GridSpec::code_stride)
      .def("__repr__", [](const GridSpec& spec) { return "GridSpec(" + to_string(spec) + ")"; })
      .def("__reduce__", [](const GridSpec& spec) {
        return nb::make_tuple(
            nb::type<GridSpec>(),
            nb::make_tuple(spec.dtype, scheme_name(spec), spec.quant_min, spec.quant_max,
                           spec.reduce_range, spec.axis, spec.group_size, spec.code_stride));
      });
}

void bind_grid(nb::module_& module) {
  nb::class_<Grid>(module, "Grid", "The values (code - zero_point) * scale.")
      .def(
          "__init__",
          [](Grid* self, const Values& scale, const Values& zero_point, int32_t quant_min,
             int32_t quant_max, Integer axis, int64_t group_size, int32_t stride, bool float_zero) {
            const CodeRange range = CodeRange{quant_min, quant_max, stride}.checked();
            new (self) Grid{scale, zero_point, range, {axis, group_size}, float_zero};
          },
          "scale"_a, "zero_point"_a, "quant_min"_a, "quant_max"_a, "axis"_a = nb::none(),
          nb::kw_only(), "group_size"_a = 0, "code_stride"_a = 1, "float_zero_point"_a = false)
      .def_prop_ro("scale", [](const Grid& grid) { return grid.scale; })
      .def_prop_ro("zero_point", [](const Grid& grid) { return grid.zero_point; })
      .def_prop_ro("quant_min", [](const Grid& grid) { return grid.range.min; })
      .def_prop_ro("quant_max", [](const Grid& grid) { return grid.range.max; })
      .def_prop_ro("code_stride", [](const Grid& grid) { return grid.range.stride; })
      .def_prop_ro("axis", [](const Grid& grid) { return grid.granularity.axis; })
      .def_prop_ro("group_size", [](const Grid& grid) { return grid.granularity.group_size; })
      .def_ro("float_zero_point", &Grid::float_zero_point)
      .def("__repr__", [](const Grid& grid) {
        return "Grid(" + to_string(grid.range) + " " + to_string(grid.granularity) + ")";
      });
  module
      .def(
          "grid_for_tensor",
          [](const GridSpec& spec, const Data& x) { return grid_for_tensor(spec, x); }, "spec"_a,
          "x"_a, unlocked, "The grid that covers the values of `x`, and 0.")
      .def(
          "grid_for_range",
          [](const GridSpec& spec, const Values& low, const Values& high) {
            return grid_for_range(spec, {low.to(float32).flatten(), high.to(float32).flatten()});
          },
          "spec"_a, "min"_a, "max"_a, "The grid that covers these values, and 0.");
}

void bind_rounding(nb::module_& module) {
  module
      .def(
          "fake_quantize",
          [](const Data& x, const Values& scale, const Values& zero_point, int64_t quant_min,
             int64_t quant_max, Integer axis) {
            return fake_quantize(x, scale, zero_point, quant_min, quant_max, axis);
          },
          "x"_a, "scale"_a, "zero_point"_a, "quant_min"_a, "quant_max"_a, "axis"_a = nb::none(),
          unlocked,
          "Rounds `x` to a grid, with the straight-through gradient. A scale or zero point that "
          "requires a gradient gets one. With `axis` they have an element for each index along it.")
      .def(
          "fake_quantize",
          [](const Data& x, const Grid& grid, double grad_factor, bool refuse_nan) {
            return fake_quantize(x, grid, {grad_factor, refuse_nan});
          },
          "x"_a, "grid"_a, nb::kw_only(), "grad_factor"_a = 1, "refuse_nan"_a = false, unlocked,
          "The same for a Grid, whose gradients are multiplied by `grad_factor`.")
      .def(
          "quantize", [](const Data& x, const Grid& grid) { return quantize(x, grid); }, "x"_a,
          "grid"_a, unlocked, "The integer codes of `x`.")
      .def(
          "dequantize", [](const Data& codes, const Grid& grid) { return dequantize(codes, grid); },
          "codes"_a, "grid"_a, unlocked, "The float32 values of codes.")
      .def(
          "pack", [](const Data& x, int nbits, DType words) { return pack(x, nbits, words); },
          "values"_a, "nbits"_a = 0, "storage_dtype"_a = int16, unlocked,
          "Packs integers below 2 ** nbits into bit planes. 0 picks the fewest bits that fit.")
      .def(
          "unpack", [](const Data& packed, Integer length) { return unpack(packed, length); },
          "packed"_a, "length"_a = nb::none(), unlocked, "The packed values, as int16.");
}

void bind_quantized_tensor(nb::module_& module) {
  using Quantized = QuantizedTensor;
  nb::class_<Quantized>(module, "QuantizedTensor", "Integer codes together with their grid.")
      .def(nb::init<const Tensor&, const Grid&>(), "values"_a, "grid"_a)
      .def_static("from_codes", Quantized::from_codes, "codes"_a, "grid"_a,
                  "From codes that are on the grid already.")
      .def(
          "int_repr", [](const Quantized& x) { return x.int_repr().clone(); }, "The codes.")
      .def("dequantize", &Quantized::dequantize, "The float32 values.")
      .def("q_scale", &Quantized::q_scale, "The scale of a grid per tensor.")
      .def("q_zero_point", &Quantized::q_zero_point, "The zero point of a grid per tensor.")
      .def("q_per_channel_scales", &Quantized::q_per_channel_scales, "A scale for each channel.")
      .def("q_per_channel_zero_points", &Quantized::q_per_channel_zero_points,
           "A zero point for each channel.")
      .def("q_per_channel_axis", &Quantized::q_per_channel_axis, "The axis of the channels.")
      .def_prop_ro("grid", &Quantized::grid)
      .def_prop_ro("shape", &Quantized::shape)
      .def_prop_ro("dtype", &Quantized::dtype)
      .def("__repr__", [](const Quantized& x) { return to_string(x); });
  module
      .def("quantize_per_tensor", quantize_per_tensor, "input"_a, "scale"_a, "zero_point"_a,
           "dtype"_a, unlocked, "Over the whole range of `dtype`.")
      .def("quantize_per_channel", quantize_per_channel, "input"_a, "scales"_a, "zero_points"_a,
           "axis"_a, "dtype"_a, unlocked, "The same with a grid for each index along `axis`.")
      .def("quantize_per_tensor_dynamic", quantize_per_tensor_dynamic, "input"_a, "dtype"_a,
           "reduce_range"_a = false, unlocked, "On the affine grid that covers the input.");
}

}  // namespace

void bind_grids(nb::module_ module) {
  bind_spec(module);
  bind_grid(module);
  bind_rounding(module);
  bind_quantized_tensor(module);
}

}  // namespace stepgrad::python
