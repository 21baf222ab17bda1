#include <algorithm>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/tensor/copy.hpp>

namespace stepgrad {
namespace {

Tensor filled(Tensor x, Scalar value) {
  fill_elements(x, value);
  return x;
}

}  // namespace

Tensor full(const Shape& shape, Scalar value, std::optional<DType> dtype) {
  return filled(empty(shape, dtype.value_or(value.default_dtype())), value);
}
Tensor zeros(const Shape& shape, DType dtype) { return full(shape, 0, dtype); }
Tensor ones(const Shape& shape, DType dtype) { return full(shape, 1, dtype); }

Tensor full_like(const Tensor& x, Scalar value) { return filled(empty_like(x), value); }
Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }
Tensor ones_like(const Tensor& x) { return full_like(x, 1); }

Tensor tensor(std::initializer_list<Scalar> values, std::optional<DType> dtype) {
  DType widest = values.size() == 0 ? float32 : bool_;
  for (const Scalar& value : values) widest = std::max(widest, value.default_dtype());
  Tensor result = empty({static_cast<int64_t>(values.size())}, dtype.value_or(widest));
  visit_dtype(result.dtype(), [&]<class T>() {
    std::transform(values.begin(), values.end(), result.mutable_data<T>(),
                   [](const Scalar& value) { return value.to<T>(); });
  });
  return result;
}

}  // namespace stepgrad
