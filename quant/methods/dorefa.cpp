#include <cfloat>
#include <stepgrad/core.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/methods/dorefa.hpp>
#include <stepgrad/quant/methods/sign.hpp>
#include <stepgrad/quant/quantizers/fixed.hpp>

namespace stepgrad::quant {
namespace {

/// The paper clips first, so no gradient passes in the half step beyond each end.
struct DorefaActivation : FixedQParamsFakeQuantize {
  explicit DorefaActivation(int32_t top)
      : FixedQParamsFakeQuantize(1.0 / top, 0, {.quant_max = top}) {}
  std::string method() const override { return "dorefa"; }
  Tensor apply(const Tensor& x) override {
    return Quantizer::apply(is_grad_enabled() && x.requires_grad() ? hardtanh(x, 0, 1) : x);
  }
};

}  // namespace

DorefaFakeQuantize::DorefaFakeQuantize(int bits)
    : Quantizer(GridSpec::symmetric(CodeRange::odd_bits(bits))) {}

Grid DorefaFakeQuantize::grid() const {
  const Unobserved unobserved;
  return spec().grid(full({1}, 1.0 / spec().range().max), zeros({1}));
}

Tensor DorefaFakeQuantize::apply(const Tensor& x) {
  const Tensor squashed = tanh(x);
  const Tensor largest = max(abs(squashed));
  // Weights that are all 0 are left alone, and go to the lowest positive level.
  return Quantizer::apply(squashed / where(largest > FLT_MIN, largest, 1));
}

nn::Child<Quantizer> dorefa(const Target& target) {
  if (target.non_negative) return DorefaActivation(CodeRange::unsigned_bits(target.bits).max);
  if (!target.channel_axis || target.bits >= 8) return recommended(target);
  if (target.bits > 1) return DorefaFakeQuantize(target.bits);
  return BinaryFakeQuantize({Surrogate::identity, Scaling::per_tensor, false}, target.channel_axis);
}

}  // namespace stepgrad::quant
