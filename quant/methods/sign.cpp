#include <cfloat>
#include <stepgrad/core.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/grid/slices.hpp>
#include <stepgrad/quant/methods/sign.hpp>
#include <stepgrad/quant/quantizers/learnable.hpp>

namespace stepgrad::quant {
namespace {

void clip_in_place(const Tensor& weight) {
  const Unobserved unobserved;
  const ValueRange range = value_range(weight, {});
  // A second call before `backward` must not overwrite what the first one saved.
  if (range.min.item() < -1 || range.max.item() > 1) weight.copy_(hardtanh(weight));
}

}  // namespace

SignQuantizer::SignQuantizer(const CodeRange& range, const SignOptions& options,
                             std::optional<int64_t> channel_axis)
    : Quantizer(GridSpec::symmetric(
          range, options.scaling == Scaling::per_channel ? channel_axis : std::nullopt)),
      surrogate_(options.surrogate),
      for_weight_(channel_axis.has_value()),
      scaled_(for_weight_ && options.scaling != Scaling::none),
      clips_(for_weight_ && options.clip_weights),
      scale_(register_buffer("scale", ones({scaled_ ? 0 : 1}), nn::LoadRule::any_shape)) {
  register_buffer("scaled", scalar_tensor(scaled_ ? 1 : 0), nn::LoadRule::same_value);
}

Grid SignQuantizer::grid() const {
  require_data(scale_->numel() > 0);
  const Unobserved unobserved;
  return {scale_, zeros({1}), spec().range(), spec().granularity()};
}

Tensor SignQuantizer::rounded(const Tensor& x) const {
  if (!scaled_) return fake_quantize(x, grid(), {.refuse_nan = true});
  const Granularity slices = spec().granularity();
  Grid fitted{{}, {}, spec().range(), slices};
  Tensor gain;
  {
    const Unobserved unobserved;
    const Fit found = fit(slice_matrix(abs(x), slices));
    if (!all(isfinite(found.scale)).item<bool>()) value_range(x, {});  // Says what is wrong.
    fitted.scale = maximum(found.scale, FLT_EPSILON);
    fitted.zero_point = zeros({1});
    if (found.gain.defined()) gain = per_element(found.gain, slices, x.shape());
  }
  Tensor y = fake_quantize(gain.defined() ? x * gain : x, fitted, {.refuse_nan = true});
  if (is_training()) scale_.set(fitted.scale);
  return y;
}

Tensor SignQuantizer::apply(const Tensor& x) {
  if (!is_grad_enabled() || !x.requires_grad()) return rounded(x);
  const bool clipped = surrogate_ == Surrogate::clipped;
  // This fuses with the rounding, forward and backward.
  if (clipped && !for_weight_) return rounded(hardtanh(x));
  if (clips_ && is_training()) clip_in_place(x);
  const Tensor value = [&] {
    const NoGrad no_grad;
    return rounded(x);
  }();
  // A weight that was clipped to the bound must be able to leave it.
  return with_surrogate(x, value, clipped && clips_ ? Surrogate::identity : surrogate_);
}

SignQuantizer::Fit BinaryFakeQuantize::fit(const Tensor& magnitudes) const {
  return {mean(magnitudes, {1})};
}

SignQuantizer::Fit TernaryFakeQuantize::fit(const Tensor& magnitudes) const {
  const Tensor threshold = 0.7 * mean(magnitudes, {1});
  const Tensor kept = (magnitudes > threshold.unsqueeze(1)).to(float32);
  const Tensor scale = sum(magnitudes * kept, {1}) / maximum(sum(kept, {1}), 1);
  return {scale, scale / (2 * maximum(threshold, FLT_MIN))};
}

QuantizerFactory binary(const SignOptions& options) {
  return [options](const Target& target) -> nn::Child<Quantizer> {
    if (target.bits != 1) return recommended(target);
    if (target.non_negative) return learned(target);
    return BinaryFakeQuantize(options, target.channel_axis);
  };
}

QuantizerFactory ternary(const SignOptions& options) {
  return [options](const Target& target) -> nn::Child<Quantizer> {
    if (target.bits != 2) return recommended(target);
    if (target.non_negative)
      return LearnableFakeQuantize(MseObserver({.quant_max = 2}), {.learn_zero_point = false});
    return TernaryFakeQuantize(options, target.channel_axis);
  };
}

}  // namespace stepgrad::quant
