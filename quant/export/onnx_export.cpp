#include <nlohmann/json.hpp>
#include <stepgrad/core/io/atomic_file.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/module/path.hpp>
#include <stepgrad/quant/export/onnx_export.hpp>
#include <stepgrad/quant/export/onnx_writer.hpp>

namespace stepgrad::quant {

void export_onnx(const IntegerModel& model, const std::string& path) {
  const Unobserved unobserved;
  const integer::Program& program = model.program();
  onnx::Writer writer(program);
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    writer.reals[program.inputs[i]] = onnx::input_name(i);
    writer.input(onnx::input_name(i), program.values[program.inputs[i]]);
  }
  for (const integer::Layer& layer : program.layers) {
    writer.scope = layer.name;
    try {
      writer.reals[layer.output] = onnx::write_layer(writer, layer);
    } catch (Error& error) {
      const auto* op = std::get_if<integer::FloatOp>(&layer.operation);
      error.locate(fmt::format("export_onnx: {} ({})", nn::describe_path(layer.name),
                               op != nullptr ? op->name : layer.kind()));
      throw;
    }
  }
  writer.output(writer.node("Identity", {writer.real_of(program.output)}, {}, "output"),
                program.values[program.output]);

  std::vector<std::pair<std::string, std::string>> metadata;
  if (!program.labels.empty()) {
    const auto not_utf8 = nlohmann::json::error_handler_t::replace;
    metadata.emplace_back("labels", nlohmann::json(program.labels).dump(-1, ' ', false, not_utf8));
  }
  write_file_atomically(path, writer.model(metadata));
}

}  // namespace stepgrad::quant
