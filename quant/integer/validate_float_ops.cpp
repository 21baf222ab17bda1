// A float part is one of the library's ops, which knows its own rules. So it is tried out.
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/quant/integer/validate.hpp>

namespace stepgrad::quant::integer {

void try_float_op(const Layer& layer, const std::vector<Value>& values,
                  const std::vector<const Layer*>& producers) {
  const auto stand_in = [&](int index, int64_t batch) {
    if (index < 0) return Tensor();
    const Layer* producer = producers[index];
    if (producer != nullptr && std::holds_alternative<Constant>(producer->operation))
      return compile(*producer, values)({}, batch);
    // 0 is always an index, and 1 always a scale.
    const Value& value = values[index];
    return full(value.shape_at(batch), is_floating_point(value.dtype) ? 1 : 0, value.dtype);
  };
  const Step step = compile(layer, values);
  for (const int64_t batch : {1, 2}) {
    std::vector<Tensor> inputs;
    inputs.reserve(layer.inputs.size());
    for (const int index : layer.inputs) inputs.push_back(stand_in(index, batch));
    step(inputs, batch);
  }
}

}  // namespace stepgrad::quant::integer
