#include <algorithm>
#include <cmath>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/grid/slices.hpp>
#include <stepgrad/quant/observers/observer.hpp>

namespace stepgrad::quant {
namespace {

template <class Combine>
void merge(const nn::Buffer& buffer, const Tensor& latest, Combine combine) {
  const std::vector<float> so_far = buffer->to_vector();
  if (so_far.empty()) return buffer.set(latest.clone());
  const Tensor merged = empty(latest.shape());
  std::transform(so_far.begin(), so_far.end(), latest.data<float>(), merged.mutable_data<float>(),
                 combine);
  buffer.set(merged);
}

}  // namespace

Observer::Observer(const GridSpec& spec)
    : min_val(register_buffer("min_val", empty({0}), nn::LoadRule::any_shape)),
      max_val(register_buffer("max_val", empty({0}), nn::LoadRule::any_shape)),
      spec_(spec) {
  // Each throws for options that no grid can have.
  spec.range();
  Granularity{spec.axis ? std::optional<int64_t>(0) : std::nullopt, spec.group_size}.slices({1});
}

void Observer::observe(const Tensor& x) {
  if (x.numel() == 0) return;
  const Unobserved unobserved;
  const ValueRange range = value_range(x, spec_.granularity());
  STEPGRAD_CHECK(
      (!has_data() && max_val->numel() == 0) ||
          (range.min.numel() == min_val->numel() && range.max.numel() == max_val->numel()),
      ValueError,
      "got shape {}, which has {} slice(s) {}, but earlier tensors had {}; use an observer "
      "for each shape, or reset()",
      to_string(x.shape()), range.min.numel(), to_string(spec_.granularity()), min_val->numel());
  update(x, range);
}

Grid Observer::calculate_qparams() const {
  STEPGRAD_CHECK(has_data() && min_val->numel() == max_val->numel(), Error,
                 "{} has seen no data; observe a tensor first", type_name());
  const Unobserved unobserved;
  return grid_for_range(spec_, chosen_range());
}

void Observer::reset() {
  min_val.set(empty({0}));
  max_val.set(empty({0}));
}

Tensor Observer::forward(const Tensor& x) {
  if (is_training()) observe(x);
  return x;
}

void Observer::widen(const ValueRange& range) {
  merge(min_val, range.min, [](float a, float b) { return std::min(a, b); });
  merge(max_val, range.max, [](float a, float b) { return std::max(a, b); });
}

void Observer::move_towards(const ValueRange& range, double share) {
  const auto step = [c = static_cast<float>(share)](float average, float latest) {
    const float moved = c == 1 ? latest : average + c * (latest - average);
    return std::isfinite(moved) ? moved : (1 - c) * average + c * latest;
  };
  merge(min_val, range.min, step);
  merge(max_val, range.max, step);
}

}  // namespace stepgrad::quant
