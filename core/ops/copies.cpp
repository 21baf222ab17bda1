// Ops that move a tensor's elements: into a new tensor, into an existing one, or out to the caller.
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/in_place.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad {
namespace {

Gradients unchanged(const Tensor& grad) { return {grad}; }

Tensor converted(const Tensor& x, DType dtype) {
  Tensor copy = empty_like(x, dtype);
  copy_elements(copy, x);
  return copy;
}

}  // namespace

Tensor Tensor::contiguous(MemoryFormat format) const {
  // Seen even with nothing to do, which may depend on the batch size.
  Op op("contiguous", {*this}, {{"channels_last", format == MemoryFormat::channels_last ? 1 : 0}});
  if (is_contiguous(format)) return op.finish(*this);
  return op.finish(in_format(*this, format), unchanged);
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == this->dtype()) return *this;
  Op op("to", {*this}, {{"dtype", static_cast<int64_t>(dtype)}});
  return op.finish(converted(*this, dtype), unchanged);
}

Tensor Tensor::clone() const {
  Op op("clone", {*this});
  return op.finish(converted(*this, dtype()), unchanged);
}

Tensor Tensor::flat_copy(DType dtype) const {
  InterceptorScope::report_escape("reading its values", *this);
  if (dtype == this->dtype() && is_contiguous()) return *this;
  Tensor copy = empty(shape(), dtype);
  copy_elements(copy, *this);
  return copy;
}

const Tensor& Tensor::copy_(const Tensor& source) const {
  check_writable("copy_", *this, source);
  const bool may_overlap = source.impl().storage == impl().storage;
  copy_elements(*this, may_overlap ? converted(source, dtype()) : source);
  return *this;
}

const Tensor& Tensor::fill_(Scalar value) const {
  check_writable("fill_", *this);
  fill_elements(*this, value);
  return *this;
}

}  // namespace stepgrad
