#include <algorithm>
#include <cmath>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/indexing.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/per_channel.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/grid/slices.hpp>

namespace stepgrad::quant {
namespace {

constexpr int64_t least_run = 200;  // Shorter ones are not worth a call of a kernel each.

}  // namespace

Shape axis_first(int rank, int64_t axis) {
  Shape order = memory_order(rank, MemoryFormat::contiguous);
  const int position = wrap_axis("grid", axis, rank);
  order.erase(position);
  order.insert(0, position);
  return order;
}

Slices::Slices(const Tensor& x, const Granularity& granularity)
    : granularity(granularity), count(granularity.slices(x.shape())) {
  STEPGRAD_CHECK(x.dtype() == float32, TypeError,
                 "quantization takes float32, but got {}; convert with to(float32)",
                 to_string(x.dtype()));
  if (!granularity.axis) {
    pending = pending_of(x);
    return;
  }
  const Shape order = axis_first(x.dim(), *granularity.axis);
  this->granularity.axis = order[0];
  const bool long_runs =
      granularity.group_size == 0 && x.is_dense() && x.strides()[order[0]] >= least_run;
  pending.source = long_runs ? x : in_order(x, order);
  if (pending.source.id() == x.id()) return;
  Op op("reorder", {x});
  pending.source = op.finish(pending.source, [](const Tensor& grad) { return Gradients{grad}; });
}

PendingPass Slices::pass_over(const Pending& pending, const Granularity& granularity) {
  if (!granularity.axis) return PendingPass(pending);
  const Tensor& x = pending.source;
  const int64_t row = x.size(*granularity.axis) > 1 ? x.strides()[*granularity.axis] : x.numel();
  return {pending, row, granularity.group_size > 0 ? granularity.group_size : row};
}

ValueRange value_range(const Tensor& x, const Granularity& granularity) {
  const Unobserved unobserved;
  const Slices slices(x, granularity);
  const PendingPass pass = slices.pass();
  std::vector<Extremes> found(pass.spans());
  const auto extremes = kernels<PendingKernels>().extremes;
  pass.run([&](const PendingSpan& span) { found[span.index] = extremes(span); });

  ValueRange range{empty({slices.count}), empty({slices.count})};
  auto* min = range.min.mutable_data<float>();
  auto* max = range.max.mutable_data<float>();
  std::fill_n(min, slices.count, 0.F);
  std::fill_n(max, slices.count, 0.F);
  for (int64_t i = 0; i < pass.spans(); ++i) {
    STEPGRAD_CHECK(
        std::isfinite(found[i].min) && std::isfinite(found[i].max), ValueError,
        "got {} in a tensor of shape {}, expected finite values; check the data, or lower "
        "the learning rate",
        std::isnan(found[i].min) ? "NaN" : "infinity", to_string(x.shape()));
    const int64_t slice = i % slices.count;
    min[slice] = slice == i ? found[i].min : std::min(min[slice], found[i].min);
    max[slice] = slice == i ? found[i].max : std::max(max[slice], found[i].max);
  }
  return range;
}

Grid grid_for_tensor(const GridSpec& spec, const Tensor& x) {
  return grid_for_range(spec, value_range(x, spec.granularity()));
}

Tensor per_element(const Tensor& values, const Granularity& granularity, const Shape& shape) {
  if (!granularity.axis) return values.reshape({});
  const int later_axes = shape.size() - 1 - wrap_axis("grid", *granularity.axis, shape.size());
  if (granularity.group_size == 0)
    return values.reshape(per_channel_shape(values.numel(), later_axes));
  const Grid numbering{arange(1, values.numel() + 1, 1, float32), zeros({1}), {}, granularity};
  const Tensor slices = dequantize(ones(shape, uint8), numbering).to(int64) - 1;
  return index_select(values, 0, slices.flatten()).reshape(shape);
}

Tensor slice_matrix(const Tensor& x, const Granularity& granularity) {
  const int64_t count = granularity.slices(x.shape());
  if (!granularity.axis)
    return x.permute(memory_order(x.shape(), x.strides())).reshape({1, x.numel()});
  Tensor rows = x.permute(axis_first(x.dim(), *granularity.axis)).unsqueeze(-1).flatten(1);
  if (granularity.group_size == 0) return rows;
  const int64_t group = std::clamp<int64_t>(rows.size(1), 1, granularity.group_size);
  const Tensor padded = zeros({rows.size(0), round_up(rows.size(1), group)}, x.dtype());
  padded.narrow(1, 0, rows.size(1)).copy_(rows.detach());
  return padded.reshape({count, group});
}

}  // namespace stepgrad::quant
