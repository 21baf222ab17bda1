#include <algorithm>
#include <numeric>
#include <stepgrad/core/fusion/pending_pass.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/allocator.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad {
namespace {

constexpr int64_t widest_vector = 16;
constexpr int64_t least_period = 128;
constexpr int64_t plain_span = 8192;

}  // namespace

PendingPass::PendingPass(Pending pending, int64_t row_length, int64_t span_length)
    : pending_(std::move(pending)),
      source_(pending_.source.data<float>()),
      row_length_(row_length),
      span_length_(span_length) {
  const int64_t size = pending_.source.numel();
  spans_per_row_ = size == 0 ? 0 : ceil_div(row_length, span_length);
  spans_ = size == 0 ? 0 : size / row_length * spans_per_row_;
}

PendingPass::PendingPass(const Pending& pending)
    : PendingPass(pending, pending.source.numel(), plain_span) {
  if (!pending_.affine.defined() || spans_ == 0) return;
  const int64_t channels = pending_.affine.size(1);
  period_ = channels >= least_period ? channels
                                     : round_up(least_period, std::lcm(channels, widest_vector));
  const auto* affine = pending_.affine.data<float>();
  affine_.resize(2 * period_);
  for (int64_t i = 0; i < period_; i += channels) {
    std::copy_n(affine, channels, &affine_[i]);
    std::copy_n(affine + channels, channels, &affine_[period_ + i]);
  }
  // Few enough periods that float sums stay accurate, and enough that adding those up is cheap.
  span_length_ = period_ * std::clamp<int64_t>(row_length_ / period_ / 16, 16, 128);
  spans_ = spans_per_row_ = ceil_div(row_length_, span_length_);
}

PendingSpan PendingPass::stretch(int64_t first, int64_t length) const {
  const float* slope = affine_.empty() ? nullptr : affine_.data();
  return {source_ + first, length,  pending_.low, pending_.high, slope,
          slope + period_, period_, nullptr,      first};
}

PendingSpan PendingPass::span(int64_t index) const {
  const int64_t row = spans_per_row_ == 1 ? index : index / spans_per_row_;
  const int64_t along = (index - row * spans_per_row_) * span_length_;
  PendingSpan span =
      stretch(row * row_length_ + along, std::min(span_length_, row_length_ - along));
  span.index = index;
  return span;
}

void PendingPass::run(FunctionRef<void(const PendingSpan&)> kernel) const {
  parallel_for(spans_, 2 * std::min(span_length_, row_length_), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) kernel(span(index));
  });
}

std::vector<double> PendingPass::run_and_sum(FunctionRef<void(const PendingSpan&)> kernel) const {
  const int64_t size = 2 * period_;
  const Block partial(spans_ * size * int64_t{sizeof(float)});
  run([&](PendingSpan span) {
    span.sums = partial.get<float>() + span.index * size;
    std::fill_n(span.sums, size, 0.F);
    kernel(span);
  });
  std::vector<double> repeated(size);
  for (int64_t index = 0; index < spans_; ++index) {
    const float* sums = partial.get<float>() + index * size;
    for (int64_t i = 0; i < size; ++i) repeated[i] += sums[i];
  }
  const int64_t channels = pending_.affine.size(1);
  std::vector<double> totals(2 * channels);
  for (int64_t i = 0; i < period_; i += channels) {
    for (int64_t c = 0; c < channels; ++c) {
      totals[c] += repeated[i + c];
      totals[channels + c] += repeated[period_ + i + c];
    }
  }
  return totals;
}

Gradients PendingPass::backward(
    const Tensor& grad, FunctionRef<void(const PendingSpan&, const float*, float*)> kernel) const {
  const bool overwrite = is_exclusive(grad);
  const Tensor upstream = in_order_of(grad, pending_.source);
  Gradients grads{overwrite ? upstream : empty_like(pending_.source), {}};
  const auto* from = upstream.data<float>();
  auto* to = grads[0].mutable_data<float>();
  const auto on_span = [&](const PendingSpan& span) {
    kernel(span, from + span.first, to + span.first);
  };
  if (!pending_.affine.defined()) {
    run(on_span);
    return grads;
  }
  const std::vector<double> sums = run_and_sum(on_span);
  grads[1] = empty_like(pending_.affine);
  std::copy(sums.begin(), sums.end(), grads[1].mutable_data<float>());
  return grads;
}

}  // namespace stepgrad
