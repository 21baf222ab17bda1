#include <atomic>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/codes.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/grid/roundings.hpp>
#include <stepgrad/quant/grid/slices.hpp>

namespace stepgrad::quant {
namespace {

using Roundings = std::vector<Rounding>;

size_t slice_of(const PendingSpan& span, const Roundings& roundings) {
  return roundings.size() == 1 ? 0 : span.index;
}

/// Fills a new tensor of T by `kernel(span, rounding, destination)`; undefined if that met a NaN.
template <class T, class Kernel>
Tensor round_slices(const Slices& slices, const Roundings& roundings, Kernel kernel) {
  Tensor result = empty_like(slices.pending.source, dtype_of<T>());
  T* data = result.mutable_data<T>();
  std::atomic<bool> any_nan = false;
  slices.pass().run([&](const PendingSpan& span) {
    if (kernel(span, roundings[slice_of(span, roundings)], data + span.first)) any_nan = true;
  });
  return any_nan ? Tensor() : result;
}

void refuse_nan(const Tensor& result, const Slices& slices) {
  STEPGRAD_CHECK(
      result.defined(), ValueError,
      "got NaN in a tensor of shape {}, and NaN has no code; check the data, or lower the "
      "learning rate",
      to_string(slices.pending.source.shape()));
}

Tensor snap_to_grid(const Slices& slices, const Roundings& roundings, const Grid& grid,
                    bool keep_nan) {
  const auto& kernel = kernels<RoundingKernels>();
  if (grid.range.bits() <= 8 && !grid.float_zero_point && grid.granularity.group_size == 0) {
    Codes codes{round_slices<uint8_t>(slices, roundings, kernel.to_bytes),
                {},
                {},
                slices.granularity.axis,
                grid.range.max - grid.range.min,
                grid.range.stride};
    for (const Rounding& rounding : roundings) {
      codes.scale.push_back(rounding.scale);
      codes.zero.push_back(static_cast<int32_t>(-rounding.low));
    }
    if (codes.bytes.defined()) return from_codes(std::move(codes));
  }
  Tensor values = round_slices<float>(slices, roundings, [&](auto&&... arguments) {
    return kernel.to_values(arguments...) && !keep_nan;
  });
  refuse_nan(values, slices);
  return values;
}

/// What the backward pass keeps. It rounds again, which is cheaper than storing a mask.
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
          sums[span.index] =
              kernel(span, roundings[slice_of(span, roundings)], grid_learns, in, out);
        });
    if (!grid_learns) return grads;

    std::vector<double> scale_grad(scale_shape.numel());
    std::vector<double> zero_grad(zero_shape.numel());
    for (size_t i = 0; i < sums.size(); ++i) {
      const size_t slice = roundings.size() == 1 ? 0 : i;
      scale_grad[slice] += grad_factor * sums[i].scale;
      zero_grad[slice % zero_grad.size()] -= grad_factor * roundings[slice].scale * sums[i].clipped;
    }
    grads.push_back(tensor(scale_grad).reshape(scale_shape));
    grads.push_back(tensor(zero_grad).reshape(zero_shape));
    return grads;
  }
};

/// Its inputs are the parts of a pending tensor, so the gradient goes straight to those.
Tensor fake_quantize_slices(const Slices& slices, const Grid& grid,
                            const FakeQuantizeOptions& options) {
  const Pending& x = slices.pending;
  Op op("fake_quantize", {x.source, x.affine, grid.scale, grid.zero_point});
  Roundings roundings = roundings_of(grid, slices.count);
  Tensor y = snap_to_grid(slices, roundings, grid, !options.refuse_nan);
  return op.finish(std::move(y),
                   StraightThrough{SavedPending(x), slices.granularity, std::move(roundings),
                                   grid.scale.shape(), grid.zero_point.shape(),
                                   op.needs_grad(2) || op.needs_grad(3), options.grad_factor});
}

}  // namespace

Tensor fake_quantize(const Tensor& x, const Grid& grid, const FakeQuantizeOptions& options) {
  Attributes attributes{{"quant_min", grid.range.min},
                        {"quant_max", grid.range.max},
                        {"group_size", grid.granularity.group_size},
                        {"float_zero_point", grid.float_zero_point ? 1 : 0}};
  if (grid.granularity.axis) {
    attributes.push_back({"axis", wrap_axis("fake_quantize", *grid.granularity.axis, x.dim())});
  }
  if (grid.range.stride != 1) attributes.push_back({"code_stride", grid.range.stride});
  Op op("fake_quantize", {x, grid.scale, grid.zero_point}, std::move(attributes));
  return op.finish(fake_quantize_slices(Slices(x, grid.granularity), grid, options));
}

Tensor fake_quantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point,
                     int64_t quant_min, int64_t quant_max, std::optional<int64_t> axis) {
  const CodeRange range = GridSpec{.quant_min = quant_min, .quant_max = quant_max}.range();
  return fake_quantize(x, {scale, zero_point, range, {axis}});
}

Tensor fake_quantize(const Tensor& x, double scale, int64_t zero_point, int64_t quant_min,
                     int64_t quant_max) {
  return fake_quantize(x, scalar_tensor(scale), scalar_tensor(zero_point), quant_min, quant_max);
}

Grid grid_of(const Attributes& attributes, const Tensor& scale, const Tensor& zero_point) {
  const Unobserved unobserved;
  Grid grid{scale,
            zero_point,
            GridSpec{.quant_min = attributes.integer("quant_min"),
                     .quant_max = attributes.integer("quant_max")}
                .range(),
            {{}, attributes.integer("group_size")},
            attributes.integer("float_zero_point") != 0};
  if (attributes.has("axis")) grid.granularity.axis = attributes.integer("axis");
  if (attributes.has("code_stride"))
    grid.range.stride = static_cast<int32_t>(attributes.integer("code_stride"));
  return as_used(grid);
}

Grid as_used(const Grid& grid) {
  const Unobserved unobserved;
  std::vector<float> scales;
  std::vector<float> zeros;
  for (const Rounding& rounding : roundings_of(grid, grid.scale.numel())) {
    scales.push_back(rounding.scale);
    zeros.push_back(zero_point_of(rounding, grid.range));
  }
  return {tensor(scales), tensor(zeros), grid.range, grid.granularity, grid.float_zero_point};
}

Tensor quantize(const Tensor& x, const Grid& grid) {
  Op op("quantize", {x, grid.scale, grid.zero_point});
  const NoGrad no_grad;
  const Slices slices(x, grid.granularity);
  const auto to_codes = kernels<RoundingKernels>().to_codes;
  const Tensor codes =
      round_slices<int32_t>(slices, roundings_of(grid, slices.count),
                            [&](const PendingSpan& span, const Rounding& rounding, int32_t* to) {
                              return to_codes(span, rounding, grid.range.min, to);
                            });
  refuse_nan(codes, slices);
  return op.finish(codes.to(grid.range.dtype()));
}

Tensor dequantize(const Tensor& codes, const Grid& grid) {
  STEPGRAD_CHECK(is_integer(codes.dtype()), TypeError, "dequantize: got {}, expected integer codes",
                 to_string(codes.dtype()));
  Op op("dequantize", {codes, grid.scale, grid.zero_point});
  const NoGrad no_grad;
  const Slices slices(codes.to(float32), grid.granularity);
  return op.finish(
      round_slices<float>(slices, roundings_of(grid, slices.count),
                          [&](const PendingSpan& span, const Rounding& rounding, float* to) {
                            const float zero = zero_point_of(rounding, grid.range);
                            for (int64_t i = 0; i < span.length; ++i)
                              to[i] = (span.source[i] - zero) * rounding.scale;
                            return false;
                          }));
}

}  // namespace stepgrad::quant
