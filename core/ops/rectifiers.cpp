#include <cmath>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/fusion/pending.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/rectifiers.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {
namespace {

Tensor rectify(const char* name, const Tensor& x, double low, double high) {
  if (x.dtype() != float32) {
    const auto bound = [&](double value) { return scalar_tensor(value, x.dtype()); };
    const Tensor raised = where(x <= low, bound(low), x);
    return std::isinf(high) ? raised : where(x >= high, bound(high), raised);
  }
  Pending pending = pending_of(x);
  if (pending.clamps()) pending = {x};
  pending.low = static_cast<float>(low);
  pending.high = static_cast<float>(high);
  return defer(name, std::move(pending));
}

}  // namespace

Tensor relu(const Tensor& x) {
  Op op("relu", {x});
  return op.finish(rectify("relu", x, 0, std::numeric_limits<double>::infinity()));
}

Tensor relu6(const Tensor& x) { return hardtanh(x, 0, 6); }

Tensor hardtanh(const Tensor& x, double min_val, double max_val) {
  STEPGRAD_CHECK(min_val <= max_val, ValueError,
                 "hardtanh: got min_val {} and max_val {}, expected min_val <= max_val", min_val,
                 max_val);
  Op op("hardtanh", {x}, {{"min", min_val}, {"max", max_val}});
  return op.finish(rectify("hardtanh", x, min_val, max_val));
}

}  // namespace stepgrad
