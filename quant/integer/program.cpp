#include <algorithm>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/integer/program.hpp>

namespace stepgrad::quant::integer {
namespace {

std::string describe(const Value& value) {
  Shape shape = value.shape;
  std::string sizes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const bool batched = axis == value.batch_axis;
    sizes += fmt::format("{}{}{}", axis > 0 ? ", " : "",
                         batched && shape[axis] == 1 ? "" : std::to_string(shape[axis]),
                         batched ? "N" : "");
  }
  if (!value.quantized()) return fmt::format("[{}] {}", sizes, stepgrad::to_string(value.dtype));
  return fmt::format("[{}] {} bits, scale {:.4g}, zero {}", sizes, value.bits(), value.scale,
                     value.zero);
}

}  // namespace

int Value::bits() const { return dtype == uint8 ? CodeRange{0, top, stride}.bits() : 32; }

Shape Value::shape_at(int64_t batch) const {
  Shape result = shape;
  if (batch_axis >= 0) result[batch_axis] *= batch;
  return result;
}

PoolWindows Pooling::windows(const Value& input, const Value& output) const {
  const int rank = input.shape.size();
  const Shape sizes = input.shape.slice(2, rank);
  return kernel_size.empty() ? PoolWindows::adaptive("pool", sizes, output.shape.slice(2, rank))
                             : PoolWindows::sliding("pool", sizes, kernel_size, options);
}

const char* kind_name(size_t index) {
  static constexpr std::array<const char*, std::variant_size_v<Operation>> kinds{
      "product", "embedding", "sum",      "multiply",   "average_pool", "normalize",
      "table",   "max_pool",  "reshape",  "expand",     "permute",      "slice",
      "pad",     "concat",    "quantize", "dequantize", "constant",     "float_op"};
  return kinds.at(index);
}

const Requantization* Layer::requantization() const {
  return std::visit(
      [](const auto& op) -> const Requantization* {
        if constexpr (requires { op.requantization; }) return &op.requantization;
        return nullptr;
      },
      operation);
}

const Codes* Layer::weight() const {
  return std::visit(
      [](const auto& op) -> const Codes* {
        if constexpr (requires { op.weight; }) return &op.weight;
        return nullptr;
      },
      operation);
}

const Layer* Program::producer(int value) const {
  const auto found = std::find_if(layers.rbegin(), layers.rend(),
                                  [&](const Layer& layer) { return layer.output == value; });
  return found == layers.rend() ? nullptr : &*found;
}

int bits_for(const Codes& weight) { return CodeRange{0, weight.top, weight.stride}.bits(); }

std::string to_string(const Program& program) {
  std::string text;
  for (const int input : program.inputs)
    text += fmt::format("%{} = input -> {}\n", input, describe(program.values[input]));
  for (const Layer& layer : program.layers) {
    std::string arguments;
    for (const int input : layer.inputs) {
      arguments += fmt::format("{}{}", arguments.empty() ? "" : ", ",
                               input < 0 ? "none" : fmt::format("%{}", input));
    }
    if (const Codes* weight = layer.weight()) {
      arguments += fmt::format(", {}-bit weight {}", bits_for(*weight),
                               stepgrad::to_string(weight->bytes.shape()));
    }
    const auto* float_op = std::get_if<FloatOp>(&layer.operation);
    text += fmt::format("%{} = {}({}) -> {}{}\n", layer.output,
                        float_op != nullptr ? "float " + float_op->name : layer.kind(), arguments,
                        describe(program.values[layer.output]),
                        layer.name.empty() ? "" : "  # " + printable(layer.name));
  }
  return text + fmt::format("return %{}\n", program.output);
}

}  // namespace stepgrad::quant::integer
