// The rules for a program as a whole, and for each value by itself.
#include <algorithm>
#include <cmath>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/module/path.hpp>
#include <stepgrad/quant/integer/memory.hpp>
#include <stepgrad/quant/integer/validate.hpp>

namespace stepgrad::quant::integer {
namespace {

void check_value(const Value& value) {
  check_size(value.shape);
  const Shape axes = memory_order(value.shape.size(), MemoryFormat::contiguous);
  STEPGRAD_CHECK(
      std::is_permutation(axes.begin(), axes.end(), value.order.begin(), value.order.end()),
      ValueError, "got order {}, expected each axis of {} once", to_string(value.order),
      to_string(value.shape));
  STEPGRAD_CHECK(value.batch_axis >= -1 && value.batch_axis < axes.size(), ValueError,
                 "got batch axis {} for shape {}", value.batch_axis, to_string(value.shape));
  STEPGRAD_CHECK(value.dtype <= float64, ValueError, "got an unknown dtype");
  const bool has_gaps =
      value.stride == 2 && value.top == 2 * int64_t{value.zero} && value.zero % 2 == 1;
  STEPGRAD_CHECK(value.stride == 1 || has_gaps, ValueError,
                 "got stride {} with zero {} and codes up to {}, expected 1, or 2 with an odd zero "
                 "in the middle",
                 value.stride, value.zero, value.top);
  if (value.scale == 0) return;
  const bool bytes = value.dtype == uint8 && value.top <= 255;
  const bool ints = value.dtype == int32 && value.top == 0;
  STEPGRAD_CHECK(value.scale > 0 && std::isfinite(value.scale) && (bytes || ints) &&
                     value.zero >= 0 && value.zero <= value.top,
                 ValueError,
                 "got {} codes up to {} with scale {} and zero {}, expected a finite, positive "
                 "scale, and uint8 codes that include the zero or int32 ones around 0",
                 to_string(value.dtype), value.top, value.scale, value.zero);
  STEPGRAD_CHECK(value.shape.numel() > 0, ValueError, "got codes of the empty shape {}",
                 to_string(value.shape));
}

/// Goes through a program in order, so that each value is used only after it was made.
class Validator {
 public:
  Validator(const std::vector<Value>& values, int64_t max_bytes)
      : values_(values), made_(values.size()), producers_(values.size()), budget_(max_bytes) {}

  const Value& make(int index) {
    STEPGRAD_CHECK(exists(index) && !made_[index], ValueError,
                   "value {} does not exist, or is made twice", index);
    check_value(values_[index]);
    budget_.spend(bytes_of(values_[index]));
    made_[index] = true;
    return values_[index];
  }

  const Value& use(int index) const {
    STEPGRAD_CHECK(exists(index) && made_[index], ValueError, "value {} is used before it is made",
                   index);
    return values_[index];
  }

  void check(const Layer& layer) {
    const bool is_float = std::holds_alternative<FloatOp>(layer.operation);
    budget_.spend(4 * sizeof(Value) * static_cast<double>(layer.inputs.size() + 1));
    Ports ports;
    for (const int input : layer.inputs)
      ports.inputs.push_back(is_float && input == -1 ? Value() : use(input));
    ports.output = make(layer.output);
    producers_[layer.output] = &layer;
    // Sizes are in proportion to the batch, so what holds for these three holds for all.
    for (const int64_t batch : {1, 2, 3}) {
      Ports batched = ports;
      for (Value& input : batched.inputs) input.shape = input.shape_at(batch);
      batched.output.shape = ports.output.shape_at(batch);
      check_ports(layer, batched);
    }
    check_constants(layer, ports);
    count_memory(layer, ports, budget_);
    if (is_float) try_float_op(layer, values_, producers_);
  }

 private:
  bool exists(int index) const { return index >= 0 && index < std::ssize(values_); }

  const std::vector<Value>& values_;
  std::vector<bool> made_;
  std::vector<const Layer*> producers_;
  MemoryBudget budget_;
};

}  // namespace

void check_size(const Shape& shape) {
  double elements = 1;
  for (const int64_t size : shape)
    elements *= size < 0 ? INFINITY : std::max(static_cast<double>(size), 1.0);
  STEPGRAD_CHECK(elements <= max_elements, ValueError,
                 "got sizes {}, expected none below 0 and at most {} elements", to_string(shape),
                 max_elements);
}

void validate(const Program& program, int64_t max_bytes) {
  STEPGRAD_CHECK(
      !program.inputs.empty() && std::ssize(program.layers) <= max_layers &&
          program.values.size() == program.inputs.size() + program.layers.size(),
      ValueError,
      "integer model: got {} inputs, {} layers and {} values, expected an input, at most "
      "{} layers, and a value for each of both",
      program.inputs.size(), program.layers.size(), program.values.size(), max_layers);
  const Unobserved unobserved;
  Validator validator(program.values, max_bytes);
  std::string place = "inputs";
  try {
    for (const int index : program.inputs) {
      const Value& input = validator.make(index);
      STEPGRAD_CHECK(!input.quantized() && input.batch_axis == 0 && input.shape[0] == 1, ValueError,
                     "expected no codes, and the batch alone on axis 0");
    }
    for (const Layer& layer : program.layers) {
      place = fmt::format("{:.200} ({})", nn::describe_path(layer.name), layer.kind());
      validator.check(layer);
    }
    place = "output";
    const Shape& shape = validator.use(program.output).shape;
    STEPGRAD_CHECK(
        program.labels.empty() || (!shape.empty() && shape.back() == std::ssize(program.labels)),
        ValueError, "got {} labels, expected one for each entry on the last axis of {}",
        program.labels.size(), to_string(shape));
  } catch (const Error& error) {
    throw ValueError(fmt::format("integer model, {}: {}", place, error.what()));
  }
}

}  // namespace stepgrad::quant::integer
