#pragma once

#include <stepgrad/core/tensor/storage.hpp>
#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// Where a tensor's elements lie in its storage, in elements.
struct Layout {
  Shape shape, strides;
  int64_t offset = 0;
};

struct TensorImpl {
  std::shared_ptr<Storage> storage;
  Layout layout;
  DType dtype = float32;
  uint64_t id = 0;
  bool is_view = false;

  std::shared_ptr<Node> node;  ///< Set exactly when the tensor requires a gradient.
  Tensor grad;
  std::shared_ptr<const Pending> pending;  ///< See pending.hpp.
};

Tensor make_tensor(std::shared_ptr<Storage> storage, const Layout& layout, DType dtype);

/// Another layout on the memory of `x`, unseen by autograd and interceptors.
Tensor with_layout(const Tensor& x, const Layout& layout);

/// Whether nothing else can see the memory of `x`, so that its holder may write over it.
bool is_exclusive(const Tensor& x);

}  // namespace stepgrad
