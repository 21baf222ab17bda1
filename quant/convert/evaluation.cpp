#include <stepgrad/core/ops/straight_through.hpp>
#include <stepgrad/quant/convert/evaluation.hpp>
#include <stepgrad/quant/integer/step.hpp>

namespace stepgrad::quant {

Evaluation::Evaluation(const nn::Module& model, const std::vector<Tensor>& inputs)
    : recorder_(model, inputs), lowering_(recorder_.graph) {
  for (size_t i = 0; i < inputs.size(); ++i)
    computed_[lowering_.builder.program.inputs[i]] = inputs[i];
}

Tensor Evaluation::intercept(const OpCall& call, Tensor result) {
  result = recorder_.intercept(call, std::move(result));
  if (call.name != "fake_quantize" && call.name != "embedding") return result;
  const int value = recorder_.value_of(result);
  std::optional<int> codes;
  {
    const Unobserved unobserved;
    if (call.name == "embedding") {
      // Its indices may come from a float part, which is not run again.
      computed_[lowering_.floats_of(recorder_.value_of(call.inputs[0]))] = call.inputs[0];
      return result;
    }
    codes = lowering_.codes_of(value);
    if (!codes) return result;
    const integer::Layer& layer = *lowering_.builder.program.producer(*codes);
    if (std::holds_alternative<integer::Quantize>(layer.operation))
      computed_.try_emplace(layer.inputs[0], call.inputs[0]);
  }
  return replace(result, value, *codes);
}

Tensor Evaluation::finish(const Tensor& output) {
  const int value = recorder_.value_of(output);
  std::optional<int> codes;
  {
    const Unobserved unobserved;
    codes = lowering_.output_codes_of(value);
  }
  return codes ? replace(output, value, *codes) : output;
}

Tensor Evaluation::replace(const Tensor& simulated, int value, int codes) {
  const InterceptorScope hidden(nullptr);
  const Tensor exact = [&] {
    const NoGrad no_grad;
    return compute(lowering_.dequantized(codes, value));
  }();
  Tensor result = straight_through(simulated, exact);
  recorder_.bind(result, value);
  return result;
}

Tensor Evaluation::compute(int value) {
  if (const auto known = computed_.find(value); known != computed_.end()) return known->second;
  const integer::Program& program = lowering_.builder.program;
  const integer::Layer& layer = *program.producer(value);
  std::vector<Tensor> inputs;
  for (const int input : layer.inputs) inputs.push_back(input < 0 ? Tensor() : compute(input));
  // The shapes were recorded at this batch size.
  Tensor result = integer::compile(layer, program.values)(inputs, 1);
  if (program.values[value].quantized()) computed_[value] = result;
  return result;
}

}  // namespace stepgrad::quant
