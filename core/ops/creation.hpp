#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// Without a dtype: float32 for a real value, int64 for an integer, bool for a bool.
Tensor full(const Shape& shape, Scalar value, std::optional<DType> dtype = {});
Tensor zeros(const Shape& shape, DType dtype = float32);
Tensor ones(const Shape& shape, DType dtype = float32);

// These keep the shape, dtype and memory order of `x`.
Tensor full_like(const Tensor& x, Scalar value);
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);

/// From `start` up to, and not including, `end`: int64 if all three are integers, else float32.
Tensor arange(Scalar start, Scalar end, Scalar step = 1, std::optional<DType> dtype = {});
inline Tensor arange(Scalar end, std::optional<DType> dtype = {}) {
  return arange(0, end, 1, dtype);
}
/// `steps` evenly spaced values, both ends included.
Tensor linspace(double start, double end, int64_t steps, DType dtype = float32);
/// The identity matrix, square by default.
Tensor eye(int64_t rows, std::optional<int64_t> columns = {}, DType dtype = float32);

/// A tensor with no axes.
inline Tensor scalar_tensor(Scalar value, std::optional<DType> dtype = {}) {
  return full({}, value, dtype);
}

/// One axis, from a list: `tensor({1.0, 2.5})` is float32, `tensor({1, 2})` int64.
Tensor tensor(std::initializer_list<Scalar> values, std::optional<DType> dtype = {});

/// One axis, with the dtype of the elements.
template <class T>
Tensor tensor(const std::vector<T>& values) {
  Tensor result = empty({static_cast<int64_t>(values.size())}, dtype_of<T>());
  T* element = result.mutable_data<T>();
  for (const T value : values) *element++ = value;
  return result;
}

}  // namespace stepgrad
