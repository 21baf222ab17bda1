// The integer model, its exporters, and the layers that work on codes.
#include <nanobind/stl/variant.h>

#include <stepgrad/quant.hpp>

#include "quant.hpp"

namespace stepgrad::python {
namespace {

using namespace quant;
using Names = std::vector<std::string>;

std::vector<Tensor> inputs_from(const nb::args& given) {
  std::vector<Tensor> inputs;
  for (const nb::handle input : given)
    inputs.push_back(expect<Data>(input, "the integer model", "a tensor or an array"));
  return inputs;
}

/// For pickle and copy: the bytes of its file.
nb::object reduce_integer_model(nb::handle self) {
  return nb::module_::import_("stepgrad._serialization").attr("reduce_through_file")(self);
}

void bind_model(nb::module_& module) {
  nb::class_<IntegerModel>(module, "IntegerModel",
                           "A converted model. It never changes, and may serve many threads.")
      .def(
          "__call__",
          [](const IntegerModel& model, const nb::args& given) {
            const std::vector<Tensor> inputs = inputs_from(given);
            const Unlocked unlocked_while_running;
            return model.run(inputs);
          },
          "Gives what the trained model gave in evaluation mode, bit for bit.")
      .def(
          "capture",
          [](const IntegerModel& model, const nb::args& given) {
            const std::vector<Tensor> values = model.capture(inputs_from(given));
            nn::Named<Tensor> results;
            for (const integer::Layer& layer : model.program().layers)
              results.emplace_back(layer.name, values[layer.output]);
            return results;
          },
          "The name and the result of each layer, for these inputs.")
      .def(
          "weight_codes",
          [](const IntegerModel& model, const std::string& path) {
            return integer::weight_codes(model.layer(path));
          },
          "path"_a, "The integer weights of the layer that came from the module at `path`.")
      .def(
          "save", [](const IntegerModel& model, const Path& path) { model.save(path); }, "path"_a,
          unlocked, "Writes one safetensors file, atomically.")
      .def_static(
          "load",
          [](const Path& path, std::optional<int64_t> max_bytes) {
            return IntegerModel::load(path, {max_bytes});
          },
          "path"_a, nb::kw_only(), "max_bytes"_a = nb::none(), unlocked,
          "Reads and checks a file that `save` wrote. `max_bytes` limits the memory that it needs.")
      .def("file_size", &IntegerModel::file_size, unlocked, "The bytes that `save` writes.")
      .def("float_parts", &IntegerModel::float_parts, "The ops that run in float, if any.")
      .def_prop_ro("labels", [](const IntegerModel& model) { return model.program().labels; })
      .def("__repr__", [](const IntegerModel& model) { return to_string(model.program()); })
      .def("__reduce__", reduce_integer_model);
}

CInput make_input(const std::string& kind, std::vector<double> mean = {},
                  std::vector<double> std = {}) {
  return {choose<CInput::Kind>("input kind", kind,
                               {{"pixels", CInput::pixels},
                                {"pcm", CInput::pcm},
                                {"codes", CInput::codes},
                                {"indices", CInput::indices}}),
          std::move(mean), std::move(std)};
}

using Inputs = std::vector<std::variant<std::string, CInput>>;

CExportOptions c_options(const Inputs& inputs, const std::string& prefix) {
  CExportOptions options{.prefix = prefix};
  for (const auto& input : inputs) {
    const auto* kind = std::get_if<std::string>(&input);
    options.inputs.push_back(kind != nullptr ? make_input(*kind) : std::get<CInput>(input));
  }
  return options;
}

void bind_exporters(nb::module_& module) {
  nb::class_<CInput>(module, "CInput", "What the C function takes in place of a model's input.")
      .def(
          "__init__",
          [](CInput* self, const std::string& kind, std::vector<double> mean,
             std::vector<double> std) {
            new (self) CInput(make_input(kind, std::move(mean), std::move(std)));
          },
          "kind"_a, "mean"_a = nb::tuple(), "std"_a = nb::tuple(),
          "`kind` is 'pixels', 'pcm', 'codes' or 'indices'. `mean` and `std` are for a model that "
          "was given (x - mean) / std.");
  module
      .def(
          "export_c",
          [](const IntegerModel& model, const Path& stem, const Inputs& inputs,
             const std::string& prefix) { export_c(model, stem, c_options(inputs, prefix)); },
          "model"_a, "path_stem"_a, "inputs"_a = nb::tuple(), "prefix"_a = "", unlocked,
          "Writes C99 to path_stem.h and path_stem.c. `inputs` has a CInput, or its kind, for each "
          "input of the model.")
      .def(
          "to_c",
          [](const IntegerModel& model, const std::string& name, const Inputs& inputs,
             const std::string& prefix) {
            CFiles files = to_c(model, name, c_options(inputs, prefix));
            return std::pair(std::move(files.header), std::move(files.source));
          },
          "model"_a, "name"_a, "inputs"_a = nb::tuple(), "prefix"_a = "", unlocked,
          "The texts of the header and the source that `export_c` would write.")
      .def(
          "export_onnx",
          [](const IntegerModel& model, const Path& path) { export_onnx(model, path); }, "model"_a,
          "path"_a, unlocked, "Writes ONNX in quantize-dequantize form.");
}

/// The two ways to make a quantized layer from a float one.
template <class Quantized, class Float>
void def_norm(nb::module_& parts, const std::string& name) {
  parts
      .def((name + "_from_float").c_str(),
           [](const Held<Float>& layer, const Held<Observer>& observer) {
             return Native(Quantized::from_float(*layer, *observer));
           })
      .def((name + "_from_reference").c_str(),
           [](const Held<Float>& layer, double scale, int64_t zero_point) {
             return Native(Quantized::from_reference(*layer, scale, zero_point));
           });
}

}  // namespace

void bind_integer(nb::module_ module, nb::module_ parts) {
  bind_model(module);
  bind_exporters(module);
  parts.def("convert",
            working(+[](nn::Module& model, bool allow_float, const Names& labels,
                        const Example& example) {
              return convert(model, {allow_float, labels, example});
            }),
            "model"_a, "allow_float"_a, "labels"_a, "example"_a.none());

  def_norm<quant::LayerNorm, nn::LayerNorm>(parts, "LayerNorm");
  def_norm<quant::GroupNorm, nn::GroupNorm>(parts, "GroupNorm");
  def_norm<quant::InstanceNorm1d, nn::InstanceNorm1d>(parts, "InstanceNorm1d");
  def_norm<quant::InstanceNorm2d, nn::InstanceNorm2d>(parts, "InstanceNorm2d");
  def_norm<quant::InstanceNorm3d, nn::InstanceNorm3d>(parts, "InstanceNorm3d");
  parts.def("normalize",
            working(+[](QuantizedNorm& layer, const QuantizedTensor& x) { return layer(x); }));
}

}  // namespace stepgrad::python
