// Every general op against PyTorch. fixtures/make_ops.py holds the other side of each case.
#include <cmath>
#include <stepgrad/core.hpp>

#include "support/fixture.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

using OpCall = Tensor (*)(const Inputs&);

void like_pytorch(const std::string& name, OpCall function) {
  Fixture("ops").check(name, function);
}

/// For a function that is smooth at the case's inputs: also in float64, against finite differences.
void smooth(const std::string& name, OpCall function) {
  like_pytorch(name, function);
  INFO("case " << name << " in float64");
  const TensorMap stored = Fixture("ops").tensors().under(name + "/");
  Inputs inputs;
  for (int i = 0; stored.contains("input" + std::to_string(i)); ++i) {
    const Tensor x = stored.at("input" + std::to_string(i));
    inputs.push_back(is_floating_point(x.dtype()) ? x.to(float64).clone().requires_grad_() : x);
  }
  check_close(function(inputs), stored.at("output"), 1e-5, 1e-5);
  CHECK(gradcheck(function, inputs, {.atol = 1e-6, .rtol = 1e-6}));
}

}  // namespace

#define OF_X(...) []([[maybe_unused]] const Inputs& x) { return __VA_ARGS__; }

TEST_CASE("PyTorch agrees on arithmetic") {
  smooth("add", OF_X(x[0] + x[1]));
  smooth("add_numbers", OF_X((1.5 + x[0]) + 3));
  like_pytorch("add_integers", OF_X(x[0] + x[1]));
  smooth("sub", OF_X(x[0] - x[1]));
  smooth("sub_numbers", OF_X((1.5 - x[0]) - 3));
  like_pytorch("sub_integers", OF_X(x[0] - x[1]));
  smooth("mul", OF_X(x[0] * x[1]));
  smooth("mul_numbers", OF_X((1.5 * x[0]) * 3));
  like_pytorch("mul_integers", OF_X(x[0] * x[1]));
  smooth("div", OF_X(x[0] / x[1]));
  smooth("div_numbers", OF_X((1.5 / x[0]) / 3));
  like_pytorch("div_integers", OF_X(x[0] / x[1]));
  smooth("mul_empty", OF_X(x[0] * x[1]));
  smooth("mul_mixed", OF_X(x[0] * x[1]));
  smooth("mul_no_axes", OF_X(x[0] * x[1]));
  like_pytorch("wrap_around", OF_X(x[0] * 3 + 100));
  like_pytorch("integers_and_real", OF_X(x[0] * 0.5));
  like_pytorch("int8_by_255", OF_X(x[0] / 255));
  like_pytorch("add_bools", OF_X(x[0] + x[1]));
  smooth("neg", OF_X(-x[0]));
  smooth("pow_0", OF_X(pow(x[0], 0)));
  smooth("pow_1", OF_X(pow(x[0], 1)));
  smooth("pow_2", OF_X(pow(x[0], 2)));
  smooth("pow_3", OF_X(pow(x[0], 3)));
  smooth("pow_half", OF_X(pow(x[0], 0.5)));
  smooth("pow_minus_half", OF_X(pow(x[0], -0.5)));
  smooth("pow_minus_1", OF_X(pow(x[0], -1)));
  smooth("pow_real", OF_X(pow(x[0], 1.7)));
  smooth("pow", OF_X(pow(x[0], x[1])));
  smooth("pow_of_number", OF_X(pow(2, x[0])));
  like_pytorch("pow_edges", OF_X(pow(x[0], x[1])));
  like_pytorch("pow_integers", OF_X(pow(x[0], x[1])));
  smooth("maximum", OF_X(maximum(x[0], x[1])));
  like_pytorch("maximum_ties", OF_X(maximum(x[0], x[1])));
  smooth("minimum", OF_X(minimum(x[0], x[1])));
  like_pytorch("minimum_ties", OF_X(minimum(x[0], x[1])));
  smooth("clamp", OF_X(clamp(x[0], -0.5, 0.7)));
  like_pytorch("clamp_edges", OF_X(clamp(x[0], {}, 1)));
  like_pytorch("clamp_integers", OF_X(clamp(x[0], 3)));
  smooth("clamp_tensors", OF_X(clamp(x[0], x[1], x[2])));
  smooth("clamp_tensor_min", OF_X(clamp(x[0], x[1])));
}

TEST_CASE("PyTorch agrees on comparisons") {
  like_pytorch("eq", OF_X(x[0] == x[1]));
  like_pytorch("ne", OF_X(x[0] != x[1]));
  like_pytorch("lt", OF_X(x[0] < x[1]));
  like_pytorch("le", OF_X(x[0] <= x[1]));
  like_pytorch("gt", OF_X(x[0] > x[1]));
  like_pytorch("ge", OF_X(x[0] >= x[1]));
  like_pytorch("eq_large", OF_X(x[0] == x[1]));
  like_pytorch("logical_and", OF_X(logical_and(x[0], x[1])));
  like_pytorch("logical_or", OF_X(logical_or(x[0], x[1])));
  like_pytorch("logical_xor", OF_X(logical_xor(x[0], x[1])));
  like_pytorch("logical_not", OF_X(logical_not(x[0])));
  like_pytorch("isnan", OF_X(isnan(x[0])));
  like_pytorch("isfinite", OF_X(isfinite(x[0])));
  smooth("where", OF_X(where(x[0], x[1], x[2])));
  like_pytorch("where_numbers", OF_X(where(x[0], 1, 0.5)));
  smooth("masked_fill", OF_X(masked_fill(x[0], x[1], -3)));
}

TEST_CASE("PyTorch agrees on unary functions") {
  smooth("abs", OF_X(abs(x[0])));
  smooth("sign", OF_X(sign(x[0])));
  smooth("square", OF_X(square(x[0])));
  smooth("floor", OF_X(floor(x[0])));
  smooth("ceil", OF_X(ceil(x[0])));
  smooth("round", OF_X(round(x[0])));
  smooth("trunc", OF_X(trunc(x[0])));
  smooth("exp", OF_X(exp(x[0])));
  smooth("sin", OF_X(sin(x[0])));
  smooth("cos", OF_X(cos(x[0])));
  smooth("erf", OF_X(erf(x[0])));
  smooth("tanh", OF_X(tanh(x[0])));
  smooth("sigmoid", OF_X(sigmoid(x[0])));
  smooth("silu", OF_X(silu(x[0])));
  smooth("gelu", OF_X(gelu(x[0])));
  smooth("leaky_relu", OF_X(leaky_relu(x[0])));
  smooth("softplus", OF_X(softplus(x[0])));
  smooth("sqrt", OF_X(sqrt(x[0])));
  smooth("rsqrt", OF_X(rsqrt(x[0])));
  smooth("reciprocal", OF_X(reciprocal(x[0])));
  smooth("log", OF_X(log(x[0])));
  smooth("log1p", OF_X(log1p(x[0])));
  smooth("log2", OF_X(log2(x[0])));
  smooth("gelu_tanh", OF_X(gelu(x[0], "tanh")));
  smooth("softplus_options", OF_X(softplus(x[0], 2, 1)));
  like_pytorch("round_ties", OF_X(round(x[0])));
  like_pytorch("sqrt_integers", OF_X(sqrt(x[0])));
  like_pytorch("abs_integers", OF_X(abs(x[0])));
  smooth("exp_empty", OF_X(exp(x[0])));
}

TEST_CASE("PyTorch agrees on reductions") {
  smooth("sum", OF_X(sum(x[0], {0, -1})));
  smooth("sum_keepdim", OF_X(sum(x[0], 1, true)));
  smooth("mean", OF_X(mean(x[0], {0, -1})));
  smooth("mean_keepdim", OF_X(mean(x[0], 1, true)));
  smooth("amax", OF_X(amax(x[0], {0, -1})));
  smooth("amax_keepdim", OF_X(amax(x[0], 1, true)));
  smooth("amin", OF_X(amin(x[0], {0, -1})));
  smooth("amin_keepdim", OF_X(amin(x[0], 1, true)));
  smooth("logsumexp", OF_X(logsumexp(x[0], {0, -1})));
  smooth("logsumexp_keepdim", OF_X(logsumexp(x[0], 1, true)));
  smooth("sum_all", OF_X(sum(x[0])));
  smooth("mean_all", OF_X(mean(x[0])));
  smooth("max_all", OF_X(max(x[0])));
  smooth("min_all", OF_X(min(x[0])));
  smooth("prod_all", OF_X(prod(x[0])));
  smooth("var_all", OF_X(var(x[0])));
  smooth("norm_all", OF_X(norm(x[0])));
  like_pytorch("sum_empty", OF_X(sum(x[0], 1)));
  like_pytorch("mean_empty", OF_X(mean(x[0], 1)));
  like_pytorch("prod_empty", OF_X(prod(x[0], 1)));
  like_pytorch("logsumexp_empty", OF_X(logsumexp(x[0], 1)));
  smooth("sum_no_axes", OF_X(sum(x[0], 0)));
  like_pytorch("sum_integers", OF_X(sum(x[0], 0)));
  smooth("sum_to", OF_X(sum_to(x[0], {3, 1})));
  like_pytorch("amax_ties", OF_X(amax(x[0])));
  like_pytorch("amin_integers", OF_X(amin(x[0], 1)));
  smooth("prod_zeros", OF_X(prod(x[0], 1)));
  like_pytorch("any", OF_X(any(x[0], 1)));
  like_pytorch("any_empty", OF_X(any(x[0])));
  like_pytorch("all", OF_X(all(x[0], 1)));
  like_pytorch("all_empty", OF_X(all(x[0])));
  smooth("var", OF_X(var(x[0], {0, 2}, {.correction = 0, .keepdim = true})));
  smooth("std", OF_X(stddev(x[0], 1)));
  like_pytorch("norm_0", OF_X(norm(x[0], 0, 1)));
  smooth("norm_1", OF_X(norm(x[0], 1, 1)));
  smooth("norm_2", OF_X(norm(x[0], 2, 1)));
  smooth("norm_3", OF_X(norm(x[0], 3, 1)));
  smooth("norm_inf", OF_X(norm(x[0], HUGE_VAL, 1)));
  like_pytorch("norm_of_zero", OF_X(norm(x[0])));
  like_pytorch("logsumexp_large", OF_X(logsumexp(x[0], 0)));
  smooth("cumsum", OF_X(cumsum(x[0], 1)));
  smooth("cumsum_last", OF_X(cumsum(x[0], -1)));
  like_pytorch("cumsum_integers", OF_X(cumsum(x[0], 0)));
  smooth("softmax", OF_X(softmax(x[0], -1)));
  smooth("softmax_channels", OF_X(softmax(x[0], 1)));
  like_pytorch("softmax_large", OF_X(softmax(x[0], 0)));
  smooth("softmax_empty", OF_X(softmax(x[0], 1)));
  smooth("log_softmax", OF_X(log_softmax(x[0], -1)));
  smooth("log_softmax_channels", OF_X(log_softmax(x[0], 1)));
  like_pytorch("log_softmax_large", OF_X(log_softmax(x[0], 0)));
  smooth("log_softmax_empty", OF_X(log_softmax(x[0], 1)));
}

TEST_CASE("PyTorch agrees on views") {
  smooth("reshape", OF_X(x[0].reshape({7, -1})));
  smooth("permute", OF_X(x[0].permute({2, 0, 1}).flatten(1)));
  smooth("expand", OF_X(x[0].expand({2, -1, 4})));
  smooth("index", OF_X(x[0][{-1, Slice{}, Slice{1, -1, 2}}]));
  smooth("squeeze", OF_X(x[0].squeeze().unsqueeze(-1).t()));
}

TEST_CASE("PyTorch agrees on joining and padding") {
  smooth("cat", OF_X(cat(x, 1)));
  smooth("cat_mixed", OF_X(cat(x)));
  smooth("stack", OF_X(stack(x, -1)));
  smooth("split", OF_X(split(x[0], 3, -1)[2]));
  smooth("chunk", OF_X(chunk(x[0], 2, 2)[1]));
  smooth("pad", OF_X(pad(x[0], {1, 2, -1, 1}, "constant", 5)));
  smooth("pad_reflect", OF_X(pad(x[0], {3, 1, 0, 2}, "reflect")));
  smooth("pad_replicate", OF_X(pad(x[0], {3, 1, 0, 2}, "replicate")));
  smooth("pad_circular", OF_X(pad(x[0], {3, 1, 0, 2}, "circular")));
  smooth("roll", OF_X(roll(x[0], {-9, 1}, {2, 1})));
  smooth("roll_flat", OF_X(roll(x[0], 2)));
  smooth("flip", OF_X(flip(x[0], {0, -1})));
  smooth("flip_channels", OF_X(flip(x[0], 1)));
  smooth("tril", OF_X(tril(x[0], 1)));
  like_pytorch("triu", OF_X(triu(x[0], -1)));
}

TEST_CASE("PyTorch agrees on indexing and sorting") {
  smooth("gather", OF_X(gather(x[0], 1, x[1])));
  smooth("index_select_0", OF_X(index_select(x[0], 0, x[1])));
  smooth("index_select_1", OF_X(index_select(x[0], 1, x[1])));
  smooth("index_select_2", OF_X(index_select(x[0], 2, x[1])));
  smooth("index_select_none", OF_X(index_select(x[0], 1, x[1])));
  smooth("embedding", OF_X(embedding(x[0], x[1])));
  like_pytorch("embedding_padding", OF_X(embedding(x[0], x[1], -1)));
  like_pytorch("one_hot", OF_X(one_hot(x[0])));
  smooth("sort", OF_X(sort(x[0], 1).values));
  like_pytorch("argsort_nan", OF_X(argsort(x[0])));
  like_pytorch("argsort_descending", OF_X(argsort(x[0], 0, true)));
  smooth("topk", OF_X(topk(x[0], 3).values));
  like_pytorch("topk_smallest", OF_X(topk(x[0], 2, 1, false).indices));
  like_pytorch("argmax", OF_X(argmax(x[0], 1, true)));
  like_pytorch("argmax_flat", OF_X(argmax(x[0])));
  like_pytorch("argmax_nan", OF_X(argmax(x[0])));
  smooth("max_along", OF_X(max(x[0], 1).values));
  like_pytorch("argmin", OF_X(argmin(x[0], 1, true)));
  like_pytorch("argmin_flat", OF_X(argmin(x[0])));
  like_pytorch("argmin_nan", OF_X(argmin(x[0])));
  smooth("min_along", OF_X(min(x[0], 1).values));
}

TEST_CASE("PyTorch agrees on normalization") {
  smooth("layer_norm", OF_X(layer_norm(x[0], {3, 7}, x[1], x[2])));
  smooth("layer_norm_plain", OF_X(layer_norm(x[0], {7}, {}, {}, 0.1)));
  smooth("layer_norm_empty", OF_X(layer_norm(x[0], {3}, x[1])));
  smooth("rms_norm", OF_X(rms_norm(x[0], {19}, x[1])));
  smooth("group_norm", OF_X(group_norm(x[0], 2, x[1], x[2])));
  smooth("group_norm_flat", OF_X(group_norm(x[0], 2)));
  smooth("instance_norm", OF_X(instance_norm(x[0], x[1], x[2])));
}

TEST_CASE("PyTorch agrees on attention") {
  smooth("attention", OF_X(scaled_dot_product_attention(x[0], x[1], x[2])));
  smooth("attention_causal",
         OF_X(scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = true, .scale = 0.3})));
  smooth("attention_mask",
         OF_X(scaled_dot_product_attention(x[0], x[1], x[2], {.attn_mask = x[3]})));
  smooth("attention_bias",
         OF_X(scaled_dot_product_attention(x[0], x[1], x[2], {.attn_mask = x[3]})));
}

TEST_CASE("PyTorch agrees on ranges") {
  like_pytorch("arange", OF_X(arange(7, -3, -3)));
  like_pytorch("arange_real", OF_X(arange(0, 1, 0.3)));
  like_pytorch("linspace", OF_X(linspace(-1, 2, 8)));
  like_pytorch("linspace_one", OF_X(linspace(4, 9, 1)));
  like_pytorch("eye", OF_X(eye(4, 3)));
}
