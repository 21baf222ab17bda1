#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/tensor/strided_loop.hpp>

namespace stepgrad {

Tensor sum_to(const Tensor& x, const Shape& shape) {
  Op op("sum_to", {x}, {{"shape", shape}});
  const Tensor sum = zeros(shape, float64);
  const Tensor spread = sum.expand(x.shape());
  const Tensor wide = x.to(float64);
  const auto* in = wide.data<double>();
  auto* out = sum.mutable_data<double>();
  for_each_run(x.shape(), {wide.strides(), spread.strides()}, 0, [&](const Run& run) {
    for (int64_t i = 0; i < run.length; ++i) {
      out[run.offset[1] + i * run.step[1]] += in[run.offset[0] + i * run.step[0]];
    }
  });
  return op.finish(sum.to(x.dtype()),
                   [from = x.shape()](const Tensor& grad) { return Gradients{grad.expand(from)}; });
}

}  // namespace stepgrad
