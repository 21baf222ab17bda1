#include <stepgrad/core/fusion/pending_pass.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/tensor/codes.hpp>
#include <stepgrad/core/tensor/deferred.hpp>

namespace stepgrad {
namespace {

const Pending* valid_pending(const Tensor& x) {
  const Pending* pending = x.impl().pending.get();
  const bool unchanged = pending != nullptr && x.impl().storage->version() == 0 &&
                         !x.impl().storage->is_foreign() &&
                         pending->source.impl().storage->version() == pending->source_version;
  return unchanged ? pending : nullptr;
}

/// A handle of its own, so that nothing done to the caller's handle later can reach it.
Tensor snapshot(const Tensor& x, bool with_history) {
  if (!x.defined()) return x;
  Tensor copy = with_layout(x, x.impl().layout);
  if (with_history) copy.impl().node = x.impl().node;
  return copy;
}

Recipe applying(const Pending& pending) {
  const auto prepare = [pending]() -> MakeStretch {
    return [pass = PendingPass(pending), kernel = kernels<PendingKernels>()](
               float* to, int64_t first, int64_t count, const float* addend) {
      const PendingSpan span = pass.stretch(first, count);
      addend != nullptr ? kernel.add(span, addend, to) : kernel.apply(span, to);
    };
  };
  return {pending.affine.defined() ? std::max<int64_t>(pending.affine.size(1), 1) : 1, prepare};
}

}  // namespace

Tensor defer(const char* name, Pending pending) {
  Op op(name, {pending.source, pending.affine});
  pending.source_version = pending.source.impl().storage->version();
  Pending values = pending;
  values.source = snapshot(pending.source, false);
  values.affine = snapshot(pending.affine, false);

  Tensor result = deferred_tensor(values.source.impl().layout, applying(values), {values.source});
  if (!is_fusion_enabled()) result.raw_data();
  const bool can_wait = result.impl().storage->recipe() != nullptr;

  result = op.finish(std::move(result), [saved = SavedPending(values)](const Tensor& grad) {
    return PendingPass(*saved).backward(grad, kernels<PendingKernels>().apply_backward);
  });
  if (can_wait) {
    pending.source = snapshot(pending.source, is_grad_enabled());
    pending.affine = snapshot(pending.affine, is_grad_enabled());
    result.impl().pending = std::make_shared<const Pending>(std::move(pending));
  }
  return result;
}

Pending pending_of(const Tensor& x) {
  if (const Pending* pending = valid_pending(x)) return *pending;
  return {x.is_dense() ? x : x.clone()};
}

}  // namespace stepgrad
