#include <algorithm>
#include <ostream>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/nn/module/path.hpp>
#include <stepgrad/quant/integer/model.hpp>
#include <stepgrad/quant/integer/step.hpp>
#include <stepgrad/quant/integer/validate.hpp>

namespace stepgrad::quant {

using integer::Layer;
using integer::Value;

namespace {

constexpr int64_t cached_elements = 160'000;  // A layer's values for one chunk stay in the cache.
constexpr int64_t max_chunk = 48;

}  // namespace

struct IntegerModel::Compiled {
  integer::Program program;
  std::vector<integer::Step> steps;
  std::vector<size_t> last_use;
  bool splits = true;  ///< Whether examples are independent, and lie one after another.
  int64_t largest_value = 1, example_cost = 0;

  int64_t batch_of(const std::vector<Tensor>& inputs) const;
  std::vector<Tensor> evaluate(const std::vector<Tensor>& inputs, int64_t batch,
                               bool keep_all) const;
};

IntegerModel::IntegerModel(integer::Program program, int64_t max_bytes) {
  integer::validate(program, max_bytes);
  const Unobserved unobserved;
  auto compiled = std::make_shared<Compiled>();
  compiled->last_use.resize(program.values.size());
  for (const Layer& layer : program.layers) {
    for (const int input : layer.inputs) {
      if (input >= 0) compiled->last_use[input] = compiled->steps.size();
    }
    compiled->steps.push_back(integer::compile(layer, program.values));
    const Value& output = program.values[layer.output];
    const auto* concat = std::get_if<integer::Concat>(&layer.operation);
    compiled->splits &= output.batch_axis == 0 && (concat == nullptr || concat->axis != 0) &&
                        !std::holds_alternative<integer::FloatOp>(layer.operation);
    const int64_t size = output.shape.numel();
    const Codes* weight = layer.weight();
    compiled->largest_value = std::max(compiled->largest_value, size);
    compiled->example_cost +=
        size * (weight != nullptr
                    ? weight->bytes.numel() / std::max<int64_t>(weight->bytes.size(0), 1) / 16 + 1
                    : 1);
  }
  compiled->last_use[program.output] = program.layers.size();
  compiled->program = std::move(program);
  compiled_ = std::move(compiled);
}

int64_t IntegerModel::Compiled::batch_of(const std::vector<Tensor>& inputs) const {
  STEPGRAD_CHECK(inputs.size() == program.inputs.size(), ValueError,
                 "integer model: got {} inputs, expected {}", inputs.size(), program.inputs.size());
  const int64_t batch = inputs[0].dim() > 0 ? inputs[0].size(0) : 1;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& value = program.values[program.inputs[i]];
    STEPGRAD_CHECK(
        inputs[i].shape() == value.shape_at(batch), ValueError,
        "integer model: got input {}, expected {} with any size first; other sizes are fixed by "
        "the example that it was converted with",
        to_string(inputs[i].shape()), to_string(value.shape));
    STEPGRAD_CHECK(inputs[i].dtype() == value.dtype, TypeError,
                   "integer model: got {} input, expected {}; convert it with to()",
                   to_string(inputs[i].dtype()), to_string(value.dtype));
  }
  return batch;
}

std::vector<Tensor> IntegerModel::Compiled::evaluate(const std::vector<Tensor>& inputs,
                                                     int64_t batch, bool keep_all) const {
  const Unobserved unobserved;
  std::vector<Tensor> values(program.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[program.inputs[i]] = inputs[i];
  std::vector<Tensor> arguments;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Layer& layer = program.layers[i];
    arguments.clear();
    for (const int input : layer.inputs) arguments.push_back(input < 0 ? Tensor() : values[input]);
    try {
      values[layer.output] = steps[i](arguments, batch);
    } catch (Error& error) {
      error.locate(fmt::format("integer model, {} ({})", layer.name, layer.kind()));
      throw;
    }
    for (const int input : layer.inputs) {
      if (!keep_all && input >= 0 && last_use[input] == i) values[input] = {};
    }
  }
  return values;
}

Tensor IntegerModel::run(const std::vector<Tensor>& inputs) const {
  const Compiled& model = *compiled_;
  const int64_t batch = model.batch_of(inputs);
  const int output = model.program.output;
  if (!model.splits || batch <= 1) return model.evaluate(inputs, batch, false)[output];

  // Each thread takes a few examples at a time through all the layers.
  const Value& value = model.program.values[output];
  const int64_t chunk = std::clamp<int64_t>(cached_elements / model.largest_value, 1, max_chunk);
  Tensor result = empty(value.shape_at(batch), value.dtype);
  auto* data = static_cast<char*>(result.mutable_raw_data());
  const int64_t example_bytes = result.nbytes() / batch;
  parallel_for(batch, model.example_cost, [&](int64_t begin, int64_t end) {
    const Unobserved unobserved;
    for (int64_t first = begin; first < end; first += chunk) {
      const int64_t count = std::min(chunk, end - first);
      std::vector<Tensor> part;
      part.reserve(inputs.size());
      for (const Tensor& input : inputs) part.push_back(input.narrow(0, first, count));
      const Tensor piece =
          in_format(model.evaluate(part, count, false)[output], MemoryFormat::contiguous);
      std::copy_n(static_cast<const char*>(piece.raw_data()), piece.nbytes(),
                  data + first * example_bytes);
    }
  });
  return result;
}

std::vector<Tensor> IntegerModel::capture(const std::vector<Tensor>& inputs) const {
  return compiled_->evaluate(inputs, compiled_->batch_of(inputs), true);
}

const integer::Program& IntegerModel::program() const { return compiled_->program; }

const Layer& IntegerModel::layer(const std::string& path) const {
  const Layer* found = nullptr;
  for (const Layer& layer : program().layers) {
    const bool better =
        found == nullptr || (found->weight() == nullptr && layer.weight() != nullptr);
    if (layer.name == path && better) found = &layer;
  }
  STEPGRAD_CHECK(found != nullptr, ValueError,
                 "no layer came from '{}'; print the model to see the names (batch norm and ReLU "
                 "are folded away)",
                 path);
  return *found;
}

std::vector<std::string> IntegerModel::float_parts() const {
  std::vector<std::string> parts;
  for (const Layer& layer : program().layers) {
    if (const auto* op = std::get_if<integer::FloatOp>(&layer.operation)) {
      parts.push_back(fmt::format("{} ({})", nn::describe_path(layer.name), op->name));
    }
  }
  return parts;
}

std::ostream& operator<<(std::ostream& stream, const IntegerModel& model) {
  return stream << to_string(model.program());
}

}  // namespace stepgrad::quant
