#include <algorithm>
#include <cmath>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/quantizers/learnable.hpp>

namespace stepgrad::quant {
namespace {

// Adam moves every parameter by about the learning rate, which can be more than a whole scale.
// Undamped, a weight's scale would wander by several percent a step.
constexpr nn::StepRules scale_rules{
    .weight_decay = false, .max_relative_step = 0.05, .damp_below = 0.2};
constexpr nn::StepRules zero_point_rules{.weight_decay = false};

}  // namespace

LearnableFakeQuantize::LearnableFakeQuantize(const nn::Child<Observer>& observer,
                                             const LearnableOptions& options)
    : Quantizer(observer->spec()),
      observer(register_module("observer", observer)),
      scale(register_parameter("scale", ones({options.channels}), scale_rules)),
      zero_point(register_parameter("zero_point", zeros({options.channels}), zero_point_rules)),
      options_(options),
      learning_enabled_(register_buffer("learning_enabled", zeros({1}, uint8))),
      has_grid_(register_buffer("has_grid", zeros({1}, uint8))),
      warmup_left_(register_buffer("warmup_left", scalar_tensor(options.warmup_batches))) {
  STEPGRAD_CHECK(options.warmup_batches >= 0, ValueError,
                 "got warmup_batches {}, expected 0 or more", options.warmup_batches);
  options_.learn_zero_point &= spec().scheme != Scheme::symmetric;
}

void LearnableFakeQuantize::enable_static_estimate() const {
  enable_observer();
  learning_enabled_->zero_();
  warmup_left_->zero_();
}

void LearnableFakeQuantize::enable_param_learning(bool enabled) const {
  enable_observer(false);
  learning_enabled_->fill_(enabled);
}

bool LearnableFakeQuantize::is_learning() const { return *learning_enabled_->data<uint8_t>() != 0; }

void LearnableFakeQuantize::begin_calibration() {
  observer->reset();
  enable_static_estimate();
}

Grid LearnableFakeQuantize::grid_with(const Tensor& some_scale,
                                      const Tensor& some_zero_point) const {
  return {some_scale, some_zero_point, spec().range(), spec().granularity(),
          spec().scheme == Scheme::float_zero_point};
}

void LearnableFakeQuantize::assign(const Grid& grid) const {
  const Unobserved unobserved;
  scale.master().copy_(grid.scale);
  zero_point.master().copy_(grid.zero_point);
  has_grid_->fill_(1);
}

void LearnableFakeQuantize::set_grid(const Tensor& new_scale, const Tensor& new_zero_point) const {
  assign(as_used(grid_with(new_scale, new_zero_point)));
  enable_param_learning();
}

Grid LearnableFakeQuantize::grid() const {
  require_data(*has_grid_->data<uint8_t>() != 0);
  const Unobserved unobserved;
  // Learning may have carried the zero point out of the range; marked so, it is clamped.
  return as_used(grid_with(scale_in_use(), zero_point->detach().requires_grad_()));
}

void LearnableFakeQuantize::adapt(const Tensor& x) {
  if (is_learning() || x.numel() == 0) return;
  const int64_t needed = spec().granularity().slices(x.shape());
  STEPGRAD_CHECK(needed == options_.channels, ValueError,
                 "got shape {}, which needs {} scale(s), but the quantizer has {}; set `channels`",
                 to_string(x.shape()), needed, options_.channels);
  observer->observe(x);
  assign(observer->calculate_qparams());
  // The warm-up waits while quantization is off, as no gradient would keep the scale up with the
  // data. It also waits out zeros, as from a layer that starts at 0, which say nothing of the
  // scale.
  const auto left = warmup_left_->item<int64_t>();
  if (left > 0 && (!fake_quant_enabled() ||
                   all(logical_and(observer->min_val == 0, observer->max_val == 0)).item<bool>()))
    return observer->reset();
  if (left > 0) warmup_left_->fill_(left - 1);
  if (left == 1) enable_param_learning();
}

Tensor LearnableFakeQuantize::apply(const Tensor& x) {
  if (!is_learning()) return Quantizer::apply(x);
  require_data(*has_grid_->data<uint8_t>() != 0);
  const bool learns_zero = options_.learn_zero_point && zero_point->requires_grad();
  const Grid learned = grid_with(scale_in_use(), learns_zero ? *zero_point : grid().zero_point);
  const double size = static_cast<double>(x.numel()) * std::max(learned.range.max, 1);
  return fake_quantize(x, learned, {options_.use_grad_scaling ? 1 / std::sqrt(size) : 1, true});
}

}  // namespace stepgrad::quant
