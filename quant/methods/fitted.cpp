#include <algorithm>
#include <cfloat>
#include <cmath>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/rectifiers.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/grid/slices.hpp>
#include <stepgrad/quant/methods/fitted.hpp>

namespace stepgrad::quant {
namespace {

void clip_in_place(const Tensor& weight) {
  const Unobserved unobserved;
  const ValueRange range = value_range(weight, {});
  // A second call before `backward` must not overwrite what the first one saved.
  if (range.min.item() < -1 || range.max.item() > 1) weight.copy_(hardtanh(weight));
}

}  // namespace

FittedQuantizer::FittedQuantizer(const CodeRange& range, const SignOptions& options,
                                 std::optional<int64_t> channel_axis)
    : Quantizer(GridSpec::symmetric(
          range, options.scaling == Scaling::per_channel ? channel_axis : std::nullopt)),
      surrogate_(options.surrogate),
      for_weight_(channel_axis.has_value()),
      scaled_(for_weight_ && options.scaling != Scaling::none),
      clips_(for_weight_ && options.clip_weights),
      scale_(register_buffer("scale", ones({scaled_ ? 0 : 1}), nn::LoadRule::any_shape)),
      gain_(register_buffer("gain", empty({0}), nn::LoadRule::any_shape)) {
  register_buffer("scaled", scalar_tensor(scaled_ ? 1 : 0), nn::LoadRule::same_value);
}

Grid FittedQuantizer::grid() const {
  require_data(scale_->numel() > 0);
  const Unobserved unobserved;
  return spec().grid(scale_, zeros({1}));
}

FittedQuantizer::Fit FittedQuantizer::fit_to(const Tensor& x) const {
  if (!scaled_ || !observer_enabled()) return {grid().scale, gain_};
  const Unobserved unobserved;
  const Fit found = fit(slice_matrix(abs(x), spec().granularity()));
  std::vector<float> scales = found.scale.to_vector();
  for (float& scale : scales) {
    if (!std::isfinite(scale)) value_range(x, {});  // Says what is wrong.
    scale = std::max(scale, FLT_EPSILON);
  }
  return {tensor(scales), found.gain.defined() ? found.gain : *gain_};
}

Tensor FittedQuantizer::rounded(const Tensor& x) const {
  const Fit found = fit_to(x);
  const Granularity slices = spec().granularity();
  Tensor y =
      fake_quantize(found.gain.numel() > 0 ? x * per_element(found.gain, slices, x.shape()) : x,
                    spec().grid(found.scale, zeros({1})), {.refuse_nan = true});
  if (is_training()) {
    scale_.set(found.scale);
    gain_.set(found.gain);
  }
  return y;
}

Tensor FittedQuantizer::apply(const Tensor& x) {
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

}  // namespace stepgrad::quant
