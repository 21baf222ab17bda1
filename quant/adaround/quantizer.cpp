#include <stepgrad/core.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/adaround/quantizer.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/grid/slices.hpp>

namespace stepgrad::quant {
namespace {

// The sigmoid is stretched to this range and clamped, so that it reaches 0 and 1.
constexpr double gamma = -0.1, zeta = 1.1;

GridSpec spec_of(const Grid& grid) {
  return {.scheme = grid.float_zero_point ? Scheme::float_zero_point : Scheme::symmetric,
          .quant_min = grid.range.min,
          .quant_max = grid.range.max,
          .axis = grid.granularity.axis,
          .group_size = grid.granularity.group_size,
          .code_stride = grid.range.stride};
}

/// The highest code that is not above `steps`, if the grid had no ends.
Tensor code_below(const Tensor& steps, const CodeRange& range) {
  return range.stride == 1 ? floor(steps) : 2 * floor((steps - 1) / 2) + 1;
}

/// The two grid values around each weight: `below` and `below + rise`. Beyond the grid, `rise` is
/// 0.
struct Neighbours {
  Neighbours(const Tensor& weight, const Grid& grid) {
    const Unobserved unobserved;
    const Tensor scale = per_element(grid.scale, grid.granularity, weight.shape());
    const Tensor zero = per_element(grid.zero_point, grid.granularity, weight.shape());
    const auto on_grid = [&](const Tensor& steps) {
      return clamp(steps, grid.range.min - zero, grid.range.max - zero) * scale;
    };
    const Tensor steps = code_below(weight / scale, grid.range);
    below = on_grid(steps);
    rise = on_grid(steps + grid.range.stride) - below;
  }
  Tensor below, rise;
};

}  // namespace

AdaRoundFakeQuantize::AdaRoundFakeQuantize(const Shape& shape, const nn::Child<Observer>& observer)
    : FakeQuantize(observer),
      V(register_parameter("V", zeros(shape), {.weight_decay = false})),
      soft_(register_buffer("soft_rounding", ones({1}, uint8))) {
  STEPGRAD_CHECK(spec().scheme != Scheme::float_zero_point, ValueError,
                 "AdaRound: got a float zero point, expected a symmetric or affine grid");
}

AdaRoundFakeQuantize::AdaRoundFakeQuantize(const Tensor& weight, const Grid& grid)
    : AdaRoundFakeQuantize(weight.shape(), MinMaxObserver(spec_of(grid))) {
  const Unobserved unobserved;
  quantize(weight, grid);  // Checks the two against each other.
  const Grid used = as_used(grid);
  scale.set(used.scale);
  zero_point.set(used.zero_point);
  start_from(weight);
}

void AdaRoundFakeQuantize::check_shape(const Tensor& x) const {
  STEPGRAD_CHECK(x.shape() == V->shape(), ValueError,
                 "AdaRound: got shape {}, expected the {} of the weight that it was made for",
                 to_string(x.shape()), to_string(V->shape()));
}

void AdaRoundFakeQuantize::start_from(const Tensor& weight) const {
  const Tensor steps = weight / per_element(scale, spec().granularity(), weight.shape());
  const Tensor fraction = (steps - code_below(steps, spec().range())) / spec().code_stride;
  V.master().copy_(log((fraction - gamma) / (zeta - fraction)));
  enable_observer(false);
}

void AdaRoundFakeQuantize::adapt(const Tensor& x) {
  check_shape(x);
  FakeQuantize::adapt(x);
  start_from(x);
}

Tensor AdaRoundFakeQuantize::soft_offsets() const {
  return hardtanh(sigmoid(V) * (zeta - gamma) + gamma, 0, 1);
}

Tensor AdaRoundFakeQuantize::rounding_penalty(double beta) const {
  // The floor keeps the power out of the slow subnormal floats.
  return sum(1 - pow(clamp(abs(2 * soft_offsets() - 1), 0.05), beta));
}

Tensor AdaRoundFakeQuantize::apply(const Tensor& x) {
  check_shape(x);
  const Neighbours around(x, grid());
  if (is_training() && *soft_->data<uint8_t>() != 0)
    return around.below + soft_offsets() * around.rise;
  const Tensor rounded = [&] {
    const Unobserved unobserved;
    return where(V.master() >= 0, around.below + around.rise, around.below);
  }();
  return fake_quantize(straight_through(x, rounded), grid(), {.refuse_nan = true});
}

}  // namespace stepgrad::quant
