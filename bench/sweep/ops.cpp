#include "subjects.hpp"

#define OP(name, expression)                                                     \
  {                                                                              \
    name, []([[maybe_unused]] Inputs x, [[maybe_unused]] Integers n) -> Tensor { \
      return expression;                                                         \
    }                                                                            \
  }
#define CALL(function, ...) OP(#function, function(__VA_ARGS__))
#define UNARY(function) CALL(function, x[0])
#define BINARY(function) CALL(function, x[0], x[1])
#define ALONG(function) CALL(function, x[0], n[0])
#define SPATIAL(stem, ...) \
  CALL(stem##1d, __VA_ARGS__), CALL(stem##2d, __VA_ARGS__), CALL(stem##3d, __VA_ARGS__)

namespace bench {

using namespace stepgrad;
using namespace stepgrad::nn;

namespace {

ConvOptions conv_options(Integers n) { return {.stride = n[3], .padding = n[4], .groups = n[5]}; }
PoolOptions pool_options(Integers n) { return {.stride = n[1], .padding = n[2]}; }

Shape doubled(Shape shape) {
  shape.insert(0, 2);
  return shape;
}

Shape first_axis_last(int rank) {
  Shape axes;
  for (int axis = 1; axis <= rank; ++axis) axes.push_back(axis % rank);
  return axes;
}

}  // namespace

OpTable op_table() {
  // clang-format off
  static const OpTable::value_type entries[] = {
      OP("add", x[0] + x[1]), OP("sub", x[0] - x[1]), OP("mul", x[0] * x[1]),
      OP("div", x[0] / x[1]), OP("neg", -x[0]), OP("mul/number", x[0] * 0.5),
      OP("add_", x[0] += x[1]), OP("sub_", x[0] -= x[1]), OP("mul_", x[0] *= x[1]),
      OP("div_", x[0] /= x[1]), OP("pow/2", pow(x[0], 2)), BINARY(pow), BINARY(maximum),
      BINARY(minimum), CALL(clamp, x[0], -1.0, 1.0), OP("clamp/tensor", clamp(x[0], x[1])),
      BINARY(straight_through),

      OP("eq", x[0] == x[1]), OP("ne", x[0] != x[1]), OP("lt", x[0] < x[1]),
      OP("le", x[0] <= x[1]), OP("gt", x[0] > x[1]), OP("ge", x[0] >= x[1]), BINARY(logical_and),
      BINARY(logical_or), BINARY(logical_xor), UNARY(logical_not), UNARY(isnan), UNARY(isfinite),
      CALL(where, x[2], x[0], x[1]), CALL(masked_fill, x[0], x[1], 0.5),

      UNARY(abs), UNARY(sign), UNARY(square), UNARY(floor), UNARY(ceil), UNARY(round), UNARY(trunc),
      UNARY(sqrt), UNARY(rsqrt), UNARY(reciprocal), UNARY(exp), UNARY(log), UNARY(log1p),
      UNARY(log2), UNARY(sin), UNARY(cos), UNARY(erf), UNARY(tanh), UNARY(sigmoid), UNARY(silu),
      UNARY(gelu), OP("gelu/tanh", gelu(x[0], "tanh")), UNARY(leaky_relu), UNARY(softplus),
      UNARY(relu), UNARY(relu6), UNARY(hardtanh), UNARY(dropout),

      CALL(full, n, 0.5), CALL(zeros, n), CALL(ones, n), CALL(full_like, x[0], 0.5),
      UNARY(zeros_like), UNARY(ones_like), CALL(arange, n.numel()), CALL(linspace, 0, 1, n.numel()),
      CALL(eye, n[0], n[1]), CALL(rand, n), CALL(randn, n), CALL(randint, 0, 100, n),
      CALL(randperm, n.numel()), UNARY(rand_like), UNARY(randn_like), UNARY(bernoulli),
      UNARY(uniform_), UNARY(normal_),

      ALONG(sum), ALONG(mean), ALONG(prod), ALONG(amax), ALONG(amin), ALONG(any), ALONG(all),
      ALONG(logsumexp), ALONG(var), ALONG(stddev), CALL(norm, x[0], 2, n[0]), CALL(sum_to, x[0], n),
      OP("sum/all", sum(x[0])), OP("mean/all", mean(x[0])), OP("amax/all", amax(x[0])),
      OP("norm/all", norm(x[0])), OP("argmax/all", argmax(x[0])), ALONG(argmax), ALONG(argmin),
      OP("max", max(x[0], n[0]).values), OP("min", min(x[0], n[0]).values), ALONG(argsort),
      OP("sort", sort(x[0], n[0]).values),
      OP("topk", topk(x[0], std::min<int64_t>(5, n[1]), n[0]).values),
      ALONG(cumsum), UNARY(tril), UNARY(triu), ALONG(softmax), ALONG(log_softmax),

      OP("clone", x[0].clone()), OP("contiguous", x[0].contiguous()),
      OP("to/float64", x[0].to(float64)), OP("to/uint8", x[0].to(uint8)),
      OP("copy_", x[0].copy_(x[1])), OP("fill_", x[0].fill_(0.5)), OP("zero_", x[0].zero_()),
      OP("reshape", x[0].reshape({x[0].size(0), -1})), OP("flatten", x[0].flatten()),
      OP("squeeze", x[0].squeeze()), OP("unsqueeze", x[0].unsqueeze(1)), OP("t", x[0].t()),
      OP("transpose", x[0].transpose(0, 1)), OP("expand", x[0].expand(doubled(x[0].shape()))),
      OP("permute", x[0].permute(first_axis_last(x[0].dim()))),
      OP("slice", x[0].slice(n[0], {.step = 2})), OP("narrow", x[0].narrow(n[0], 1, n[1] / 2)),
      OP("select", x[0].select(n[0], 1)), OP("split", split(x[0], n[1] / 2, n[0])[0]),
      OP("split_with_sizes", split_with_sizes(x[0], {n[1] - 1, 1}, n[0])[0]),
      OP("chunk", chunk(x[0], 2, n[0])[0]), CALL(cat, x, n[0]), CALL(stack, x, n[0]),
      CALL(roll, x[0], 1, n[0]), ALONG(flip), CALL(pad, x[0], {1, 2, 1, 2}),
      OP("pad/reflect", pad(x[0], {1, 2, 1, 2}, "reflect")),
      OP("pad/replicate", pad(x[0], {1, 2, 1, 2}, "replicate")),
      OP("pad/circular", pad(x[0], {1, 2, 1, 2}, "circular")),
      CALL(gather, x[0], n[0], x[1]), CALL(index_select, x[0], n[0], x[1]), BINARY(embedding),
      ALONG(one_hot),

      BINARY(matmul), CALL(linear, x[0], x[1], x[2]),
      CALL(scaled_dot_product_attention, x[0], x[1], x[2]),
      SPATIAL(conv, x[0], x[1], x[2], conv_options(n)),
      SPATIAL(conv_transpose, x[0], x[1], x[2], conv_options(n)),
      SPATIAL(max_pool, x[0], n[0], pool_options(n)), SPATIAL(adaptive_max_pool, x[0], n[0]),
      SPATIAL(avg_pool, x[0], n[0], pool_options(n)), SPATIAL(adaptive_avg_pool, x[0], n[0]),
      CALL(batch_norm, x[0], x[3], x[4], x[1], x[2], true),
      OP("batch_norm/eval", batch_norm(x[0], x[3], x[4], x[1], x[2])),
      CALL(group_norm, x[0], n[1], x[1], x[2]), CALL(instance_norm, x[0], x[1], x[2]),
      CALL(layer_norm, x[0], n, x[1], x[2]), CALL(rms_norm, x[0], n, x[1]),

      BINARY(cross_entropy), BINARY(nll_loss), BINARY(multi_margin_loss), BINARY(mse_loss),
      BINARY(l1_loss), BINARY(binary_cross_entropy), BINARY(binary_cross_entropy_with_logits),
      BINARY(kl_div), BINARY(hinge_loss), BINARY(hinge_embedding_loss), BINARY(distillation_loss),

      OP("fake_quantize", quant::fake_quantize(x[0], 0.02, 128, 0, 255)),
      OP("fake_quantize/channels", quant::fake_quantize(x[0], x[1], x[2], 0, 255, 1)),
  };
  // clang-format on
  return {std::begin(entries), std::end(entries)};
}

}  // namespace bench
