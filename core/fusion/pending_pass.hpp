#pragma once

#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/fusion/pending.hpp>
#include <stepgrad/core/kernels/pending.hpp>
#include <stepgrad/core/support/function_ref.hpp>

namespace stepgrad {

/// One threaded pass over a pending tensor, in spans that depend only on its shape.
class PendingPass {
 public:
  explicit PendingPass(const Pending& pending);
  /// For a plain tensor: spans of `span_length` that start afresh every `row_length` elements.
  PendingPass(Pending pending, int64_t row_length, int64_t span_length);

  int64_t spans() const { return spans_; }
  PendingSpan span(int64_t index) const;
  /// Any stretch that begins at channel 0.
  PendingSpan stretch(int64_t first, int64_t length) const;
  void run(FunctionRef<void(const PendingSpan&)> kernel) const;
  /// Also adds up what the kernel left in each span's sums, into [2, channels].
  std::vector<double> run_and_sum(FunctionRef<void(const PendingSpan&)> kernel) const;
  /// The gradients of the source and the affine map, by a kernel built on `backward_through`.
  /// It writes over `grad` if nothing else holds that.
  Gradients backward(const Tensor& grad,
                     FunctionRef<void(const PendingSpan&, const float*, float*)> kernel) const;

 private:
  Pending pending_;
  const float* source_;
  int64_t row_length_, span_length_, spans_per_row_, spans_;
  int64_t period_ = 0;
  std::vector<float> affine_;
};

/// A pending tensor kept for the backward pass.
class SavedPending {
 public:
  explicit SavedPending(const Pending& pending)
      : source_(pending.source), affine_(pending.affine), low_(pending.low), high_(pending.high) {}
  Pending operator*() const { return {*source_, *affine_, low_, high_}; }

 private:
  Saved source_, affine_;
  float low_, high_;
};

}  // namespace stepgrad
