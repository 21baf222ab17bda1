#include <algorithm>
#include <atomic>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/codes.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/grid/rounding_gradient.hpp>
#include <stepgrad/quant/grid/roundings.hpp>
#include <stepgrad/quant/grid/slices.hpp>

namespace stepgrad::quant {
namespace {

/// Fills a new tensor of T by `kernel(span, rounding, destination)`; undefined if that met a NaN.
/// `clipped`, if given, learns in which spans a value was clamped.
template <class T, class Kernel>
Tensor round_slices(const Slices& slices, const Roundings& roundings, Kernel kernel,
                    std::vector<char>* clipped = nullptr) {
  Tensor result = empty_like(slices.pending.source, dtype_of<T>());
  T* data = result.mutable_data<T>();
  const PendingPass pass = slices.pass();
  if (clipped != nullptr) clipped->resize(pass.spans());
  std::atomic<bool> any_nan = false;
  pass.run([&](const PendingSpan& span) {
    const SpanFlags flags = kernel(span, rounding_of(span, roundings), data + span.first);
    if (flags.nan) any_nan = true;
    if (clipped != nullptr) (*clipped)[span.index] = static_cast<char>(flags.clipping);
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
                    bool keep_nan, std::vector<char>& clipped) {
  const auto& kernel = kernels<RoundingKernels>();
  if (grid.range.bits() <= 8 && !grid.float_zero_point && grid.granularity.group_size == 0) {
    Codes codes{round_slices<uint8_t>(slices, roundings, kernel.to_bytes, &clipped),
                {},
                {},
                slices.granularity.axis,
                grid.range.max - grid.range.min,
                grid.range.stride};
    codes.scale.reserve(roundings.size());
    codes.zero.reserve(roundings.size());
    for (const Rounding& rounding : roundings) {
      codes.scale.push_back(rounding.scale);
      codes.zero.push_back(static_cast<int32_t>(-rounding.low));
    }
    if (codes.bytes.defined()) return from_codes(std::move(codes));
  }
  Tensor values = round_slices<float>(
      slices, roundings,
      [&](auto&&... arguments) {
        const SpanFlags flags = kernel.to_values(arguments...);
        return SpanFlags{flags.nan && !keep_nan, flags.nan || flags.clipping};
      },
      &clipped);
  refuse_nan(values, slices);
  return values;
}

/// Its inputs are the parts of a pending tensor, so the gradient goes straight to those.
Tensor fake_quantize_slices(const Slices& slices, const Grid& grid,
                            const FakeQuantizeOptions& options) {
  const Pending& x = slices.pending;
  Op op("fake_quantize", {x.source, x.affine, grid.scale, grid.zero_point});
  Roundings roundings = roundings_of(grid, slices.count);
  std::vector<char> clipped;
  Tensor y = snap_to_grid(slices, roundings, grid, !options.refuse_nan, clipped);
  if (!op.needs_grad()) return op.finish(std::move(y));
  const bool grid_learns = op.needs_grad(2) || op.needs_grad(3);
  return op.finish(std::move(y), rounding_gradient(slices, std::move(roundings), grid, clipped,
                                                   grid_learns, options.grad_factor));
}

}  // namespace

Tensor fake_quantize(const Tensor& x, const Grid& grid, const FakeQuantizeOptions& options) {
  if (!InterceptorScope::active())
    return fake_quantize_slices(Slices(x, grid.granularity), grid, options);
  Attributes attributes;
  attributes.reserve(6);
  attributes.push_back({"quant_min", grid.range.min});
  attributes.push_back({"quant_max", grid.range.max});
  attributes.push_back({"group_size", grid.granularity.group_size});
  attributes.push_back({"float_zero_point", grid.float_zero_point ? 1 : 0});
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
  scales.reserve(grid.scale.numel());
  zeros.reserve(grid.scale.numel());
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
  const auto& kernel = kernels<RoundingKernels>();
  const Roundings roundings = roundings_of(grid, slices.count);
  const auto as_bytes = [&]<class T>() {
    return round_slices<T>(
        slices, roundings, [&](const PendingSpan& span, const Rounding& rounding, T* to) {
          auto* bytes = reinterpret_cast<uint8_t*>(to);
          const SpanFlags flags = kernel.to_bytes(span, rounding, bytes);
          std::transform(bytes, bytes + span.length, bytes,
                         [min = grid.range.min](uint8_t byte) { return byte + min; });
          return flags;
        });
  };
  const auto as_ints = [&](const PendingSpan& span, const Rounding& rounding, int32_t* to) {
    return kernel.to_codes(span, rounding, grid.range.min, to);
  };
  const Tensor codes = grid.range.dtype() == uint8 ? as_bytes.operator()<uint8_t>()
                       : grid.range.dtype() == int8
                           ? as_bytes.operator()<int8_t>()
                           : round_slices<int32_t>(slices, roundings, as_ints);
  refuse_nan(codes, slices);
  return op.finish(codes.to(grid.range.dtype()));
}

Tensor dequantize(const Tensor& codes, const Grid& grid) {
  STEPGRAD_CHECK(is_integer(codes.dtype()), TypeError, "dequantize: got {}, expected integer codes",
                 to_string(codes.dtype()));
  Op op("dequantize", {codes, grid.scale, grid.zero_point});
  const NoGrad no_grad;
  if (codes.dtype() == uint8 && !grid.granularity.axis && !grid.float_zero_point) {
    const Rounding rounding = roundings_of(grid, grid.granularity.slices(codes.shape()))[0];
    const auto zero = static_cast<int32_t>(zero_point_of(rounding, grid.range));
    return op.finish(decode({codes, {rounding.scale}, {zero}, {}}));
  }
  const Slices slices(codes.to(float32), grid.granularity);
  const Roundings roundings = roundings_of(grid, slices.count);
  auto* values = slices.pending.source.mutable_data<float>();  // Our own copy.
  slices.pass().run([&](const PendingSpan& span) {
    const Rounding rounding = rounding_of(span, roundings);
    const float zero = zero_point_of(rounding, grid.range);
    std::transform(span.source, span.source + span.length, values + span.first,
                   [&](float code) { return (code - zero) * rounding.scale; });
  });
  return op.finish(slices.pending.source);
}

}  // namespace stepgrad::quant
