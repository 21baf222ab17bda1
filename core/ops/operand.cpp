#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/operand.hpp>

namespace stepgrad {
namespace {

bool holds(DType dtype, Scalar number) {
  if (is_floating_point(dtype) || number.dtype() == bool_) return true;
  if (dtype == bool_ || number.dtype() == float64) return false;
  return number.to<int64_t>() >= iinfo(dtype).min && number.to<int64_t>() <= iinfo(dtype).max;
}

}  // namespace

Tensor Operand::beside(const Operand& other) const {
  if (!number_) return tensor_;
  if (other.number_ || !holds(other.tensor_.dtype(), *number_)) return scalar_tensor(*number_);
  return scalar_tensor(*number_, other.tensor_.dtype());
}

}  // namespace stepgrad
