#include <cmath>
#include <numbers>
#include <stepgrad/core.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/grid/slices.hpp>
#include <stepgrad/quant/kernels/oscillation.hpp>
#include <stepgrad/quant/methods/oscillation.hpp>
#include <stepgrad/quant/prepare/recipes.hpp>

namespace stepgrad::quant {

OscillationFakeQuantize::OscillationFakeQuantize(const Target& target,
                                                 const OscillationOptions& options)
    : LearnableFakeQuantize(MseObserver(spec_for(target, false)),
                            {.channels = Granularity{target.channel_axis}.slices(target.shape)}),
      frequency(register_buffer("frequency", zeros(target.shape))),
      frozen(register_buffer("frozen", zeros(target.shape))),
      settings_(options),
      last_code_(register_buffer("last_code", zeros(target.shape))),
      direction_(register_buffer("direction", zeros(target.shape))),
      average_(register_buffer("average_code", zeros(target.shape))),
      tracking_(register_buffer("tracking", zeros({1}, uint8))),
      annealed_(register_buffer("annealed", ones({1}))) {
  STEPGRAD_CHECK(target.channel_axis, ValueError,
                 "oscillation_control: got an activation, expected a weight; pass it as "
                 "weight_quantizer");
  STEPGRAD_CHECK(options.momentum > 0 && options.momentum <= 1 && options.dampening >= 0 &&
                     options.first_threshold > 0 && options.last_threshold > 0,
                 ValueError,
                 "oscillation_control: got momentum {}, dampening {} and thresholds {} and {}, "
                 "expected a momentum in (0, 1], dampening of 0 or more and thresholds above 0",
                 options.momentum, options.dampening, options.first_threshold,
                 options.last_threshold);
}

void OscillationFakeQuantize::set_progress(double progress) {
  *annealed_->mutable_data<float>() =
      static_cast<float>((1 - std::cos(std::numbers::pi * progress)) / 2);
}

void OscillationFakeQuantize::track(const Tensor& x) const {
  const Unobserved unobserved;
  const Tensor codes = quantize(x, grid()).to(float32).contiguous();
  if (*tracking_->data<uint8_t>() == 0) {
    last_code_->copy_(codes);
    average_->copy_(codes);
    tracking_->fill_(1);
  }
  const double threshold =
      std::lerp(settings_.first_threshold, settings_.last_threshold, annealed_->item());
  const OscillationStep step{
      .code = codes.data<float>(),
      .last_code = last_code_->mutable_data<float>(),
      .direction = direction_->mutable_data<float>(),
      .frequency = frequency->mutable_data<float>(),
      .average = average_->mutable_data<float>(),
      .frozen = frozen->mutable_data<float>(),
      .momentum = static_cast<float>(settings_.momentum),
      .threshold = settings_.freezing ? static_cast<float>(threshold) : INFINITY,
      .first_code = static_cast<float>(spec().range().min),
      .code_stride = static_cast<float>(spec().range().stride)};
  parallel_for(x.numel(), 11, [&](int64_t begin, int64_t end) {
    kernels<OscillationKernels>().track(step, begin, end);
  });
}

Tensor OscillationFakeQuantize::apply(const Tensor& x) {
  STEPGRAD_CHECK(x.shape() == frozen->shape(), ValueError,
                 "got shape {}, expected the {} of the weight that the quantizer was made for",
                 to_string(x.shape()), to_string(frozen->shape()));
  if (is_training() && is_grad_enabled()) track(x);
  if (!settings_.freezing) return LearnableFakeQuantize::apply(x);
  // It is the code that is frozen, so the value still follows the scale.
  const Tensor step =
      per_element(is_learning() ? scale_in_use() : grid().scale, spec().granularity(), x.shape());
  return LearnableFakeQuantize::apply(where(frozen > 0, average_->clone() * step, x));
}

Tensor OscillationFakeQuantize::penalty(const Tensor& weight) const {
  const double strength = settings_.dampening * *annealed_->data<float>();
  if (strength == 0 || !weight.defined() || (!is_learning() && !observer->has_data())) return {};
  Op op("dampening", {weight}, {{"strength", strength}});
  const Grid used = grid();
  const Tensor values = weight.detach();
  const Tensor step = per_element(used.scale, used.granularity, values.shape());
  // It is 0 beyond the grid, where a weight has nothing to oscillate between.
  const Tensor error =
      clamp(values, step * used.range.min, step * used.range.max) - fake_quantize(values, used);
  return op.finish(sum(square(error)) * strength, [error, strength](const Tensor& grad) {
    return Gradients{error * (grad * (2 * strength))};
  });
}

double OscillationFakeQuantize::oscillating_share(double threshold) const {
  const Unobserved unobserved;
  return mean(logical_and(frequency > threshold, frozen == 0).to(float64)).item();
}

double OscillationFakeQuantize::frozen_share() const {
  const Unobserved unobserved;
  return mean(frozen->to(float64)).item();
}

std::string OscillationFakeQuantize::method() const {
  if (settings_.dampening > 0) return settings_.freezing ? "dampened, freezing" : "dampened";
  return settings_.freezing ? "freezing" : "tracked";
}

QuantizerFactory oscillation_control(const OscillationOptions& options) {
  return [options](const Target& target) -> nn::Child<Quantizer> {
    return OscillationFakeQuantize(target, options);
  };
}

}  // namespace stepgrad::quant
