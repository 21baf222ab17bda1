#include <algorithm>
#include <stepgrad/core/products/geometry.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/integer/memory.hpp>
#include <stepgrad/quant/integer/replay.hpp>
#include <stepgrad/quant/integer/requantizer.hpp>
#include <stepgrad/quant/integer/validate.hpp>

namespace stepgrad::quant::integer {
namespace {

/// Of the axes from `first` to before `last`, which count from the end if negative.
double elements(const Shape& shape, int first = 0, int last = max_rank) {
  const auto wrap = [&](int axis) {
    return std::clamp(axis < 0 ? axis + shape.size() : axis, 0, shape.size());
  };
  double count = 1;
  for (int axis = wrap(first); axis < wrap(last); ++axis)
    count *= std::max(static_cast<double>(shape[axis]), 1.0);
  return count;
}

/// The largest shape met in broadcasting the inputs one by one, without their last `skipped` axes.
double broadcast_elements(const std::vector<Value>& inputs, int skipped = 0) {
  Shape joint = Shape::filled(max_rank, 1);
  for (const Value& x : inputs) {
    Shape wider = joint;
    for (int back = skipped + 1; back <= x.shape.size(); ++back) {
      const int64_t size = x.shape[x.shape.size() - back];
      int64_t& so_far = wider[max_rank - back];
      if (size != so_far && std::min(size, so_far) > 1) return elements(joint);
      so_far = std::max(size, so_far);
    }
    joint = wider;
  }
  return elements(joint);
}

/// Each phase of a transposed convolution has a plan, and in it each group has panels of weights.
void count_convolution(const Shape& input, const Shape& weight, const ConvOptions& options,
                       bool transposed, MemoryBudget& budget, double element_bytes = 4) {
  constexpr double plan_bytes = 2048, group_bytes = 512, panel_columns = 16;
  const ConvGeometry geometry = checked_geometry(input, weight, options, transposed);
  const double phases = transposed ? elements(geometry.stride) : 1;
  const auto groups = static_cast<double>(geometry.groups);
  const auto channels = static_cast<double>(geometry.output[1]);
  const double depth = elements(weight) / channels;
  budget.spend(phases * (plan_bytes + groups * group_bytes + 4 * channels) +
               4 * depth * (channels + groups * panel_columns));
  budget.borrow(element_bytes * (elements(padded_shape(geometry)) + elements(geometry.output)));
}

/// A pooling lists every input of every window.
void count_windows(const Pooling& pooling, const Ports& ports, MemoryBudget& budget) {
  const PoolWindows windows = checked_windows(pooling, ports.inputs[0], ports.output);
  budget.spend(24 * elements(taps_of(windows)) + 64 * elements(windows.output()));
}

/// A bound on the tensors that an op makes, whatever result the program claims for it.
double float_elements(const FloatOp& op, const std::vector<Value>& inputs) {
  const Shape& x = inputs[0].shape;
  const Shape& y = inputs[std::min<size_t>(1, inputs.size() - 1)].shape;
  if (op.name == "linear") return elements(x, 0, -1) * elements(y, 0, -1);
  if (op.name == "embedding") return elements(x) * elements(y, 1);
  if (op.name == "index_select") {
    const int axis = wrap_axis(op.name, op.attributes.integer("dim"), std::max(x.size(), 1));
    return elements(x, 0, axis) * elements(y) * elements(x, axis + 1);
  }
  if (op.name == "matmul") {
    return broadcast_elements(inputs, 2) *
           (elements(x, -2) + elements(y, -2) + elements(x, -2, -1) * elements(y, -1));
  }
  if (op.name == "scaled_dot_product_attention") {
    double width = 1;
    for (const Value& input : inputs) width = std::max(width, elements(input.shape, -1));
    const double queries = elements(x, -2, -1), keys = elements(y, -2, -1);
    return broadcast_elements(inputs, 2) * (queries * keys + (queries + keys) * width);
  }
  if (op.name == "pad") {
    Shape padded = x;
    const Shape& amounts = op.attributes.shape("pad");
    for (int i = 0; i < std::min(amounts.size(), 2 * x.size()); ++i)
      padded[x.size() - 1 - i / 2] += std::clamp<int64_t>(amounts[i], 0, max_elements);
    return elements(padded);
  }
  return broadcast_elements(inputs);
}

void count(const FloatOp& op, const Ports& ports, MemoryBudget& budget) {
  for (const Value& input : ports.inputs) budget.spend(bytes_of(input));  // It may be copied.
  if (op.name == "convolution") {
    STEPGRAD_CHECK(ports.inputs.size() >= 2, ValueError, "expected an input and a weight");
    return count_convolution(ports.inputs[0].shape, ports.inputs[1].shape,
                             convolution_options(op.attributes),
                             op.attributes.integer("transposed") != 0, budget, 8);
  }
  if (!op.name.ends_with("_pool")) return budget.borrow(8 * float_elements(op, ports.inputs));
  const Pooling pooling = pooling_of(op.attributes);
  Ports asked = ports;
  if (pooling.kernel_size.empty()) {
    const Shape& x = ports.inputs[0].shape;
    asked.output.shape = x.slice(0, std::min(x.size(), 2));
    for (const int64_t size : Sizes(op.attributes.shape("output_size"))
                                  .per_axis(op.name, "output_size", std::max(x.size() - 2, 0), 1))
      asked.output.shape.push_back(size);
  }
  count_windows(pooling, asked, budget);
}

void count(const Product& op, const Ports& ports, MemoryBudget& budget) {
  const Shape& weight = op.weight.bytes.shape();
  if (weight.size() == 2) return count_convolution({1, weight[1]}, weight, {}, false, budget);
  count_convolution(ports.inputs[0].shape, weight, op.options, op.transposed, budget);
}

void count(const AveragePool& op, const Ports& ports, MemoryBudget& budget) {
  count_windows(op.pooling, ports, budget);
}

void count(const MaxPool& op, const Ports& ports, MemoryBudget& budget) {
  count_windows(op.pooling, ports, budget);
}

void count(const auto& /*op*/, const Ports& /*ports*/, MemoryBudget& /*budget*/) {}

}  // namespace

void MemoryBudget::borrow(double bytes) const {
  STEPGRAD_CHECK(spent_ + bytes <= static_cast<double>(max_bytes_), ValueError,
                 "it would take more than {} bytes of memory; if you trust the file, load it with "
                 "a larger max_bytes",
                 max_bytes_);
}

void MemoryBudget::spend(double bytes) {
  borrow(bytes);
  spent_ += bytes;
}

double bytes_of(const Value& value) {
  return elements(value.shape) * static_cast<double>(element_size(value.dtype));
}

void count_memory(const Layer& layer, const Ports& ports, MemoryBudget& budget) {
  std::visit([&](const auto& op) { count(op, ports, budget); }, layer.operation);
  const Requantization* requantization = layer.requantization();
  if (requantization == nullptr) return;
  const bool by_row = std::holds_alternative<Embedding>(layer.operation);
  budget.spend(Requantizer::bytes_for(requantization->shape,
                                      by_row ? Value{requantization->shape, {0}} : ports.output));
}

}  // namespace stepgrad::quant::integer
