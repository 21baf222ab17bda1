#include <algorithm>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>
#include <stepgrad/quant/grid/rounding_gradient.hpp>

namespace stepgrad::quant {
namespace {

/// Keeps the input and rounds it again, which is cheaper than storing a mask.
struct StraightThrough {
  SavedPending input;
  Granularity granularity;
  Roundings roundings;
  Shape scale_shape, zero_shape;
  bool grid_learns;
  double grad_factor;

  Gradients operator()(const Tensor& grad) const {
    const PendingPass pass = Slices::pass_over(*input, granularity);
    const auto kernel = kernels<RoundingKernels>().backward;
    std::vector<RoundingGrads> sums(pass.spans());
    Gradients grads =
        pass.backward(grad, [&](const PendingSpan& span, const float* in, float* out) {
          sums[span.index] = kernel(span, rounding_of(span, roundings), grid_learns, in, out);
        });
    if (!grid_learns) return grads;

    std::vector<double> scale_grad(scale_shape.numel());
    std::vector<double> zero_grad(zero_shape.numel());
    for (size_t i = 0; i < sums.size(); ++i) {
      const size_t slice = i % roundings.size();
      scale_grad[slice] += grad_factor * sums[i].scale;
      zero_grad[slice % zero_grad.size()] -= grad_factor * roundings[slice].scale * sums[i].clipped;
    }
    const auto shaped = [](const std::vector<double>& values, const Shape& shape) {
      Tensor result = empty(shape);
      std::copy(values.begin(), values.end(), result.mutable_data<float>());
      return result;
    };
    grads.push_back(shaped(scale_grad, scale_shape));
    grads.push_back(shaped(zero_grad, zero_shape));
    return grads;
  }
};

/// On a grid that only follows its input, the gradient passes unchanged wherever nothing was
/// clamped, which is nearly everywhere. So this keeps only the spans that have such values.
class MostlyUnchanged {
 public:
  MostlyUnchanged(const Slices& slices, const Roundings& roundings,
                  const std::vector<char>& clipped)
      : order_(memory_order(slices.pending.source.shape(), slices.pending.source.strides())) {
    const PendingPass pass = slices.pass();
    for (int64_t index = 0; index < pass.spans(); ++index) {
      if (clipped[index] == 0) continue;
      const PendingSpan span = pass.span(index);
      kept_.push_back(
          {span, rounding_of(span, roundings), {span.source, span.source + span.length}});
    }
  }

  Gradients operator()(const Tensor& grad) const {
    if (kept_.empty()) return {grad};
    const Tensor result =
        is_exclusive(grad) ? in_order(grad, order_) : in_order(grad.clone(), order_);
    auto* values = result.mutable_data<float>();
    for (const Kept& kept : kept_) {
      PendingSpan span = kept.span;
      span.source = kept.input.data();
      kernels<RoundingKernels>().backward(span, kept.rounding, false, values + span.first,
                                          values + span.first);
    }
    return {result};
  }

 private:
  struct Kept {
    PendingSpan span;
    Rounding rounding;
    std::vector<float> input;
  };
  Shape order_;
  std::vector<Kept> kept_;
};

}  // namespace

Backward rounding_gradient(const Slices& slices, Roundings roundings, const Grid& grid,
                           const std::vector<char>& clipped, bool grid_learns, double grad_factor) {
  const bool few_clipped = 4 * std::count(clipped.begin(), clipped.end(), 1) <= std::ssize(clipped);
  if (few_clipped && !grid_learns && slices.pending.is_plain())
    return MostlyUnchanged(slices, roundings, clipped);
  return StraightThrough{
      SavedPending(slices.pending), slices.granularity, std::move(roundings), grid.scale.shape(),
      grid.zero_point.shape(),      grid_learns,        grad_factor};
}

}  // namespace stepgrad::quant
