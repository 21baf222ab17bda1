#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/ops/sorting.hpp>

namespace stepgrad {

Tensor Tensor::sum(const Dims& dims, bool keepdim) const {
  return stepgrad::sum(*this, dims, keepdim);
}
Tensor Tensor::mean(const Dims& dims, bool keepdim) const {
  return stepgrad::mean(*this, dims, keepdim);
}
Tensor Tensor::max() const { return amax(*this); }
Tensor Tensor::min() const { return amin(*this); }
Tensor Tensor::argmax(std::optional<int64_t> dim, bool keepdim) const {
  return stepgrad::argmax(*this, dim, keepdim);
}

}  // namespace stepgrad
