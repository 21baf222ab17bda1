#include <cmath>
#include <numeric>
#include <stepgrad/core/kernels/channels.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/fold.hpp>
#include <stepgrad/core/ops/group_norm.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/copy.hpp>

namespace stepgrad {
namespace {

// A plane is one channel of one example. These hold a value for each, as [N, C].
using PerPlane = std::vector<float>;
struct PlaneSums {
  std::vector<double> plain, products;
};

/// The passes over `x`, which is contiguous or channels-last, and over a gradient laid out like it.
class Planes {
 public:
  explicit Planes(const Tensor& x, const Tensor& dy = {})
      : x_(x), dy_(dy.defined() ? dy.data<float>() : nullptr), count_(x.size(0) * x.size(1)) {
    const int64_t side_by_side = x.is_contiguous() ? 1 : x.size(1);
    lines_ = {count_ / side_by_side, x.numel() / count_, side_by_side};
    rows_ = std::min<int64_t>(lines_.length, side_by_side == 1 ? 4096 : 256);
    blocks_ = ceil_div(lines_.length, rows_);
  }

  PlaneSums sums(const PerPlane& center) const {
    const int64_t size = count_ * blocks_;
    std::vector<float> parts(2 * size);
    const auto kernel = kernels<ChannelKernels>().sum;
    for_each_block(center, [&](const ChannelBlock& block, int64_t plane, int64_t part, int64_t) {
      kernel(block, &parts[part * count_ + plane], &parts[size + part * count_ + plane]);
    });
    PlaneSums total{std::vector<double>(count_), std::vector<double>(count_)};
    for (int64_t first = 0; first < size; first += count_) {
      for (int64_t plane = 0; plane < count_; ++plane) {
        total.plain[plane] += parts[first + plane];
        total.products[plane] += parts[size + first + plane];
      }
    }
    return total;
  }

  Tensor combine(const PerPlane& center, const PerPlane& slope, const PerPlane& shift,
                 const PerPlane& gain) const {
    Tensor result = empty_like(x_);
    auto* out = result.mutable_data<float>();
    const auto kernel = kernels<ChannelKernels>().combine;
    for_each_block(center, [&](const ChannelBlock& block, int64_t plane, int64_t, int64_t start) {
      kernel(block, &slope[plane], &shift[plane], &gain[plane], out + start);
    });
    return result;
  }

 private:
  /// `body` also gets the block's first plane, its number within that plane, and its first element.
  template <class Body>
  void for_each_block(const PerPlane& center, Body body) const {
    const auto* x = x_.data<float>();
    parallel_for(lines_.outer * blocks_, 2 * rows_ * lines_.inner, [&](int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t plane = item / blocks_ * lines_.inner;
        const int64_t part = item % blocks_;
        const int64_t start = plane * lines_.length + part * rows_ * lines_.inner;
        body({x + start, dy_ != nullptr ? dy_ + start : nullptr, &center[plane],
              std::min(rows_, lines_.length - part * rows_), lines_.inner},
             plane, part, start);
      }
    });
  }

  const Tensor& x_;
  const float* dy_;
  int64_t count_, rows_, blocks_;
  Lines lines_;
};

struct GroupStatistics {
  int64_t planes_in_group;
  double elements_in_group;
  PerPlane mean, rstd;

  /// Gives each plane the mean, over its group's elements, of what `sums` holds for each plane.
  void average(std::vector<double>& sums) const {
    for (auto first = sums.begin(); first != sums.end(); first += planes_in_group) {
      const double total = std::accumulate(first, first + planes_in_group, 0.0);
      std::fill_n(first, planes_in_group, total / elements_in_group);
    }
  }
};

GroupStatistics measure_groups(const Tensor& x, int64_t groups, double eps) {
  const int64_t planes = x.size(0) * x.size(1);
  const int64_t elements = x.shape().example_size() / groups;
  GroupStatistics found{x.size(1) / groups, double(elements), PerPlane(planes), PerPlane(planes)};
  PlaneSums sums = Planes(x).sums(found.mean);
  found.average(sums.plain);
  found.mean.assign(sums.plain.begin(), sums.plain.end());
  sums = Planes(x).sums(found.mean);
  found.average(sums.products);
  for (int64_t i = 0; i < planes; ++i) found.rstd[i] = 1 / std::sqrt(float(sums.products[i] + eps));
  return found;
}

PerPlane for_each_example(const Tensor& per_channel, const Tensor& x, float otherwise) {
  if (per_channel.defined()) return per_channel.detach().expand({x.size(0), -1}).to_vector();
  PerPlane values(x.size(0) * x.size(1), otherwise);
  return values;
}

/// With u = (x - mean) * rstd and g = dy * weight: dx = (g - mean(g) - u * mean(g * u)) * rstd.
Gradients group_norm_backward(const Tensor& dy, const Tensor& x, const GroupStatistics& groups,
                              const PerPlane& weight) {
  const Planes planes(x, dy);
  PlaneSums sums = planes.sums(groups.mean);
  const int64_t channels = x.size(1);
  std::vector<float> dweight(channels), dbias(channels);
  for (int64_t first = 0; first < std::ssize(weight); first += channels) {
    for (int64_t c = 0, i = first; c < channels; ++c, ++i) {
      dweight[c] += float(sums.products[i] * groups.rstd[i]);
      dbias[c] += float(sums.plain[i]);
      sums.plain[i] *= weight[i];
      sums.products[i] *= weight[i];
    }
  }
  groups.average(sums.plain);
  groups.average(sums.products);
  PerPlane slope(weight.size()), shift(weight.size()), gain(weight.size());
  for (size_t i = 0; i < weight.size(); ++i) {
    const double rstd = groups.rstd[i];
    slope[i] = float(-sums.products[i] * rstd * rstd * rstd);
    shift[i] = float(-sums.plain[i] * rstd);
    gain[i] = weight[i] * groups.rstd[i];
  }
  return {planes.combine(groups.mean, slope, shift, gain), tensor(dweight), tensor(dbias)};
}

}  // namespace

Tensor finish_group_norm(Op& op, const Tensor& x, int64_t groups, const Tensor& weight,
                         const Tensor& bias, double eps) {
  const bool channels_last = x.strides()[1] == 1 && x.size(1) > 1;
  const Tensor dense =
      in_format(x, channels_last ? MemoryFormat::channels_last : MemoryFormat::contiguous);
  GroupStatistics found = measure_groups(dense, groups, eps);
  PerPlane weights = for_each_example(weight, x, 1);
  PerPlane slope = weights;
  for (size_t i = 0; i < slope.size(); ++i) slope[i] *= found.rstd[i];
  Tensor y = Planes(dense).combine(found.mean, slope, for_each_example(bias, x, 0), slope);
  y = in_order_of(y, x);
  return op.finish(std::move(y), [x = Saved(dense), found = std::move(found),
                                  weights = std::move(weights)](const Tensor& grad) {
    return group_norm_backward(in_order_of(grad, *x), *x, found, weights);
  });
}

}  // namespace stepgrad
