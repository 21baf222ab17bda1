#include <stepgrad/core/fusion/pending_pass.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/tensor/codes.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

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

bool can_add_pending(const Tensor& pending, const Tensor& other) {
  return valid_pending(pending) != nullptr && other.dtype() == float32 &&
         pending.shape() == other.shape() &&
         same_layout(other.shape(), pending.strides(), other.strides());
}

void add_into(const Tensor& sum, const Tensor& pending, const Tensor& other) {
  const PendingPass pass(*valid_pending(pending));
  const auto* addend = other.data<float>();
  auto* values = sum.mutable_data<float>();
  const auto add = kernels<PendingKernels>().add;
  pass.run([&](const PendingSpan& span) { add(span, addend + span.first, values + span.first); });
}

}  // namespace

Tensor defer(const char* name, Pending pending) {
  Op op(name, {pending.source, pending.affine});
  pending.source.raw_data();  // Made now, so that deferred tensors never form a chain.
  pending.source_version = pending.source.impl().storage->version();
  Pending values = pending;
  values.source = snapshot(pending.source, false);
  values.affine = snapshot(pending.affine, false);

  auto storage = std::make_shared<Storage>(pending.source.nbytes(), [values](void* destination) {
    const auto apply = kernels<PendingKernels>().apply;
    PendingPass(values).run([&](const PendingSpan& span) {
      apply(span, static_cast<float*>(destination) + span.first);
    });
  });
  const bool can_wait = is_fusion_enabled() && pending.source.impl().storage->add_reader(storage);
  if (!can_wait) storage->read();

  Tensor result = op.finish(
      make_tensor(std::move(storage), {values.source.shape(), values.source.strides()}, float32),
      [saved = SavedPending(values)](const Tensor& grad) {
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

Tensor add_pending(const Tensor& a, const Tensor& b) {
  if (!can_add_pending(a, b)) return can_add_pending(b, a) ? add_pending(b, a) : Tensor();
  Tensor sum = empty_like(a);
  add_into(sum, a, b);
  return sum;
}

bool add_pending_to(const Tensor& sum, const Tensor& addend) {
  if (!can_add_pending(addend, sum)) return false;
  add_into(sum, addend, sum);
  return true;
}

}  // namespace stepgrad
