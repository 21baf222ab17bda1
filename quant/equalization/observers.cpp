#include <stepgrad/core.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/equalization/observers.hpp>

namespace stepgrad::quant {
namespace {

ValueRange extremes(const Tensor& x, const Dims& dims) { return {amin(x, dims), amax(x, dims)}; }

GridSpec per_row(GridSpec spec) {
  STEPGRAD_CHECK(spec.axis.value_or(0) == 0 && spec.group_size == 0, ValueError,
                 "WeightEqualizationObserver: its grid is per row; leave out axis and group_size");
  spec.axis = 0;
  return spec;
}

}  // namespace

ValueRange EqualizationObserver::kept() const {
  STEPGRAD_CHECK(low_->numel() > 0, Error, "{} has seen no data; observe a tensor first",
                 type_name());
  return {low_, high_};
}

ValueRange EqualizationObserver::channel_range() const { return kept(); }

void EqualizationObserver::check_rank(const Tensor& x) const {
  STEPGRAD_CHECK(x.dim() >= 2 && x.dim() <= 5, ValueError, "{}: got shape {}, expected 2 to 5 axes",
                 type_name(), to_string(x.shape()));
}

void EqualizationObserver::keep(const ValueRange& latest) const {
  const bool first = low_->numel() == 0;
  STEPGRAD_CHECK(first || latest.min.shape() == low_->shape(), ValueError,
                 "{}: got {} channels, but earlier tensors had {}", type_name(),
                 to_string(latest.min.shape()), to_string(low_->shape()));
  low_.set(first ? latest.min : minimum(low_, latest.min));
  high_.set(first ? latest.max : maximum(high_, latest.max));
}

void EqualizationObserver::set_equalization_scale(const Tensor& scale) const {
  const Unobserved unobserved;
  const Shape expected = channel_range().min.shape();
  STEPGRAD_CHECK(
      scale.shape() == expected && all(logical_and(scale > 0, isfinite(scale))).item<bool>(),
      ValueError, "{}: got a scale of shape {}, expected finite, positive numbers of shape {}",
      type_name(), to_string(scale.shape()), to_string(expected));
  scale_.set(scale.to(float32).clone());
}

const Tensor& EqualizationObserver::equalization_scale() const {
  STEPGRAD_CHECK(scale_->numel() > 0, Error,
                 "{} has no equalization scale yet; call set_equalization_scale first",
                 type_name());
  return scale_;
}

void EqualizationObserver::reset() {
  Observer::reset();
  for (const nn::Buffer& buffer : {low_, high_, scale_}) buffer.set(empty({0}));
}

InputEqualizationObserver::InputEqualizationObserver(const GridSpec& spec,
                                                     const InputEqualizationOptions& options)
    : EqualizationObserver(spec),
      output_observer(register_module("output_observer", options.output_observer
                                                             ? options.output_observer
                                                             : MinMaxObserver(spec))),
      channel_axis_(options.channel_axis) {
  STEPGRAD_CHECK(!spec.axis && !output_observer->spec().axis, ValueError,
                 "InputEqualizationObserver: its grid must be per tensor; leave out axis");
}

void InputEqualizationObserver::update(const Tensor& x, const ValueRange& range) {
  check_rank(x);
  Shape others = memory_order(x.dim(), MemoryFormat::contiguous);
  others.erase(wrap_axis("InputEqualizationObserver", channel_axis_, x.dim()));
  keep(extremes(x, others));
  widen(range);
}

Grid InputEqualizationObserver::calculate_qparams() const {
  const Unobserved unobserved;
  const Tensor& scale = equalization_scale();
  const nn::Child<Observer> fresh = nn::clone(output_observer);
  fresh->reset();
  fresh->observe(stack({min(kept().min * scale), max(kept().max * scale)}));
  return fresh->calculate_qparams();
}

WeightEqualizationObserver::WeightEqualizationObserver(const GridSpec& spec)
    : EqualizationObserver(per_row(spec)) {}

void WeightEqualizationObserver::update(const Tensor& x, const ValueRange& range) {
  check_rank(x);
  // By row and column: which column holds a row's extreme depends on the scale, which comes later.
  keep(extremes(x.reshape({x.size(0), x.size(1), -1}), 2));
  widen(range);
}

ValueRange WeightEqualizationObserver::channel_range() const {
  return {amin(kept().min, 0), amax(kept().max, 0)};
}

ValueRange WeightEqualizationObserver::chosen_range() const {
  return {amin(kept().min / equalization_scale(), 1), amax(kept().max / equalization_scale(), 1)};
}

Tensor calculate_equalization_scale(const ValueRange& input, const ValueRange& weight) {
  STEPGRAD_CHECK(input.min.shape() == weight.min.shape(), ValueError,
                 "calculate_equalization_scale: the input has {} channels and the weight {} "
                 "columns; for a Linear, set channel_axis to -1",
                 input.min.numel(), weight.min.numel());
  const Unobserved unobserved;
  const Tensor scale = sqrt((weight.max - weight.min) / (input.max - input.min));
  return where(logical_and(scale > 0, isfinite(scale)), scale, 1);
}

Tensor calculate_equalization_scale(const InputEqualizationObserver& input,
                                    const WeightEqualizationObserver& weight) {
  return calculate_equalization_scale(input.channel_range(), weight.channel_range());
}

}  // namespace stepgrad::quant
