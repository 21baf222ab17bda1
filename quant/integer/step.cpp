// The layers that do no integer arithmetic: moves, the boundary to floats, and float parts.
#include <algorithm>
#include <limits>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/integer/replay.hpp>
#include <stepgrad/quant/integer/step.hpp>
#include <stepgrad/quant/kernels/rounding.hpp>

namespace stepgrad::quant::integer {
namespace {

using Inputs = const std::vector<Tensor>&;

Step make_step(const Reshape& /*op*/, const Ports& ports) {
  return [ports](Inputs x, int64_t batch) { return x[0].reshape(ports.output.shape_at(batch)); };
}

Step make_step(const Expand& /*op*/, const Ports& ports) {
  return [ports](Inputs x, int64_t batch) {
    Tensor result = ports.new_output(batch);
    copy_elements(result, x[0]);
    return result;
  };
}

Step make_step(const Permute& op, const Ports& /*ports*/) {
  return [op](Inputs x, int64_t /*batch*/) { return x[0].permute(op.dims); };
}

Step make_step(const Slice& op, const Ports& ports) {
  return [op, ports](Inputs x, int64_t /*batch*/) {
    const int64_t stop = op.start + ports.output.shape[op.axis] * op.step;
    return in_order(x[0].slice(op.axis, {op.start, stop, op.step}), ports.output.order);
  };
}

Step make_step(const Pad& op, const Ports& ports) {
  return [op, ports](Inputs x, int64_t batch) {
    Tensor result = ports.new_output(batch).fill_(ports.output.zero);
    Tensor inside = result;
    for (int axis = 0; axis < result.dim(); ++axis)
      inside = inside.narrow(axis, op.before[axis], x[0].size(axis));
    copy_elements(inside, x[0]);
    return result;
  };
}

Step make_step(const Concat& op, const Ports& ports) {
  return [op, ports](Inputs parts, int64_t batch) {
    Tensor result = ports.new_output(batch);
    int64_t start = 0;
    for (const Tensor& part : parts) {
      copy_elements(result.narrow(op.axis, start, part.size(op.axis)), part);
      start += part.size(op.axis);
    }
    return result;
  };
}

Step make_step(const Quantize& op, const Ports& ports) {
  const Value& to = ports.output;
  const Rounding rounding{to.scale,
                          1 / to.scale,
                          0,
                          static_cast<float>(-to.zero),
                          static_cast<float>(to.top - to.zero),
                          to.stride == 2};
  return [op, rounding, order = to.order](Inputs x, int64_t /*batch*/) {
    const Tensor values = densified(op.factor ? x[0] * *op.factor : x[0]);
    const Tensor bytes = empty_like(values, uint8);
    constexpr float infinity = std::numeric_limits<float>::infinity();
    const bool any_nan = kernels<RoundingKernels>()
                             .to_bytes({values.data<float>(), values.numel(), -infinity, infinity},
                                       rounding, bytes.mutable_data<uint8_t>())
                             .nan;
    STEPGRAD_CHECK(!any_nan, ValueError, "got NaN, which has no code; check the data");
    return in_order(bytes, order);
  };
}

Step make_step(const Dequantize& /*op*/, const Ports& ports) {
  return [from = ports.inputs[0], order = ports.output.order](Inputs x, int64_t /*batch*/) {
    const Tensor codes = in_order(x[0], order);
    if (from.dtype == uint8)
      return from_codes({codes, {from.scale}, {from.zero}, {}, from.top, from.stride});
    Tensor values = empty_like(codes, float32);
    std::transform(codes.data<int32_t>(), codes.data<int32_t>() + codes.numel(),
                   values.mutable_data<float>(),
                   [&](int32_t code) { return static_cast<float>(code) * from.scale; });
    return values;
  };
}

Step make_step(const Constant& op, const Ports& ports) {
  // Quantizing again changes no value, and gives the tensor its codes for the int8 kernel.
  const Tensor values =
      op.grid ? fake_quantize(dequantize(op.tensor, *op.grid), *op.grid) : op.tensor;
  return [values = in_order(values, ports.output.order)](Inputs /*x*/, int64_t /*batch*/) {
    return values;
  };
}

Step make_step(const FloatOp& op, const Ports& ports) {
  return [op, ports](Inputs x, int64_t batch) {
    const Shape shape = ports.output.shape_at(batch);
    Tensor result = replay(op.name, x, op.attributes, shape);
    STEPGRAD_CHECK(result.shape() == shape && result.dtype() == ports.output.dtype, ValueError,
                   "{} gave {} {}, expected {} {}", op.name, to_string(result.dtype()),
                   to_string(result.shape()), to_string(ports.output.dtype), to_string(shape));
    return result;
  };
}

}  // namespace

Step compile(const Layer& layer, const std::vector<Value>& values) {
  Ports ports{{}, values[layer.output]};
  for (const int input : layer.inputs) ports.inputs.push_back(input < 0 ? Value() : values[input]);
  return std::visit([&](const auto& op) { return make_step(op, ports); }, layer.operation);
}

}  // namespace stepgrad::quant::integer
