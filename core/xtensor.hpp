#pragma once

// Sharing memory with xtensor. No other public header includes xtensor, which is slow to compile.

#include <stepgrad/core/support/xtensor_headers.hpp>
#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// An xtensor view of the elements of `x`, which must outlive it. `as_xtensor<const float>(x)`
/// reads; `as_xtensor<float>(x)` counts as a change to `x`, like `mutable_data`.
template <class T>
auto as_xtensor(const Tensor& x) {
  std::vector<size_t> shape(x.shape().begin(), x.shape().end());
  std::vector<ptrdiff_t> strides(x.strides().begin(), x.strides().end());
  size_t extent = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;  // What xtensor's broadcasting relies on.
    extent += (shape[axis] - 1) * strides[axis];
  }
  if (x.numel() == 0) extent = 0;
  const auto data = [&]() -> T* {
    if constexpr (std::is_const_v<T>) {
      return x.data<std::remove_const_t<T>>();
    } else {
      return x.mutable_data<T>();
    }
  };
  return xt::strided_view(xt::adapt(data(), extent, xt::no_ownership(), std::array{extent}),
                          std::move(shape), std::move(strides), 0, xt::layout_type::dynamic);
}

/// A tensor on the memory of an xtensor container or strided view. A temporary is kept alive by the
/// tensor; anything else must outlive it.
template <class Array>
Tensor from_xtensor(Array&& array) {
  const auto view = [](auto& source, std::shared_ptr<void> owner) {
    return from_blob(source.data() + source.data_offset(),
                     Shape(source.shape().begin(), source.shape().end()),
                     dtype_of<typename std::decay_t<Array>::value_type>(),
                     Shape(source.strides().begin(), source.strides().end()), std::move(owner));
  };
  if constexpr (std::is_lvalue_reference_v<Array>) {
    return view(array, nullptr);
  } else {
    const auto owner = std::make_shared<Array>(std::forward<Array>(array));
    return view(*owner, owner);
  }
}

}  // namespace stepgrad
