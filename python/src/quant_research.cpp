// The library's halves of the quantizers with learned widths, oscillation control and formats.
#include <stepgrad/quant/formats/quantizer.hpp>
#include <stepgrad/quant/methods/oscillation.hpp>
#include <stepgrad/quant/uniform/diffq.hpp>

#include "quant.hpp"

namespace stepgrad::python {
namespace {

using namespace quant;
using Name = const std::string&;

const std::initializer_list<std::pair<const char*, BlockScaling>> scalings{
    {"none", BlockScaling::none},
    {"absmax", BlockScaling::absmax},
    {"power_of_two", BlockScaling::power_of_two}};

void bind_formats(nb::module_& module, nb::module_& parts) {
  nb::class_<Format>(module, "Format", "Up to 256 values, and how a tensor is scaled to them.")
      .def(
          "__init__",
          [](Format* self, std::string name, std::vector<float> values, Name scaling,
             int64_t block_size, int mantissa_bits) {
            Format format{std::move(name), std::move(values), choose("scaling", scaling, scalings),
                          block_size, mantissa_bits};
            format.bits();
            new (self) Format(std::move(format));
          },
          "name"_a, "values"_a, "scaling"_a = "absmax", "block_size"_a = 0, "mantissa_bits"_a = 0,
          "`values` ascend. `scaling` is 'none', 'absmax' or 'power_of_two', for each `block_size` "
          "elements of a row, or with 0 for each row.")
      .def_static("minifloat", Format::minifloat, "exponent_bits"_a, "mantissa_bits"_a,
                  "max"_a = nb::none(), "A float with a sign, subnormals and IEEE 754's bias.")
      .def(
          "scaled",
          [](const Format& format, Name scaling, int64_t block_size) {
            return format.scaled(choose("scaling", scaling, scalings), block_size);
          },
          "scaling"_a, "block_size"_a = 0, "The same values with other scales.")
      .def_ro("name", &Format::name)
      .def_ro("values", &Format::values)
      .def_ro("block_size", &Format::block_size)
      .def_prop_ro("bits", &Format::bits)
      .def("__repr__", [](const Format& format) { return "Format(" + format.name + ")"; })
      .def("__reduce__", [](const Format& format) {
        return nb::make_tuple(
            nb::type<Format>(),
            nb::make_tuple(format.name, format.values, name_of(format.scaling, scalings),
                           format.block_size, format.mantissa_bits));
      });
  module.def("fp8_e4m3", fp8_e4m3, "8-bit floats up to 448, with a scale for each row.")
      .def("fp8_e5m2", fp8_e5m2, "8-bit floats up to 57344, with a scale for each row.")
      .def("mxfp4", mxfp4, "4-bit floats, with a power of two for each 32 elements.")
      .def("nf4", nf4,
           "16 quantiles of the normal distribution, with a scale for each 64 elements.")
      .def(
          "round_to_format",
          [](const Data& x, const Format& format) { return round_to_format(x, format); }, "x"_a,
          "format"_a, unlocked, "The nearest values of the format, with an identity gradient.");
  parts.def("format_quantizer", [](const Format& format, std::optional<int64_t> channel_axis) {
    return scripted(FormatFakeQuantize(format, channel_axis));
  });
}

void bind_diffq(nb::module_& module, nb::module_& parts) {
  using DiffQ = const Held<DiffQFakeQuantize>&;
  parts
      .def("diffq",
           [](const Target& target, double size_penalty, int64_t group_size, int min_bits,
              int max_bits, Name noise, double speed) {
             const auto kind = choose<Noise>(
                 "noise", noise, {{"gaussian", Noise::gaussian}, {"uniform", Noise::uniform}});
             return scripted(DiffQFakeQuantize(
                 target, {size_penalty, group_size, min_bits, max_bits, kind, speed}));
           })
      .def("widths", [](DiffQ quantizer) { return quantizer->widths(); })
      .def("size_in_bits", [](DiffQ quantizer) { return quantizer->size_in_bits(); });
  module.def("quantized_state", working(quantized_state), "model"_a,
             "A prepared model's state, with DiffQ's weights packed at their learned widths.");
}

void bind_oscillation(nb::module_& parts) {
  using Watching = const Held<OscillationFakeQuantize>&;
  parts
      .def("oscillation",
           [](const Target& target, double momentum, double dampening, bool freezing,
              double first_threshold, double last_threshold) {
             return scripted(OscillationFakeQuantize(
                 target, {momentum, dampening, freezing, first_threshold, last_threshold}));
           })
      .def("oscillating_share",
           [](Watching quantizer, double threshold) {
             return quantizer->oscillating_share(threshold);
           })
      .def("frozen_share", [](Watching quantizer) { return quantizer->frozen_share(); });
}

}  // namespace

void bind_research(nb::module_ module, nb::module_ parts) {
  bind_formats(module, parts);
  bind_diffq(module, parts);
  bind_oscillation(parts);
}

}  // namespace stepgrad::python
