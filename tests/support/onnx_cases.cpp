#include "onnx_cases.hpp"

#include "zoo/models.hpp"

namespace stepgrad::testing {
namespace {

using Options = quant::PrepareOptions;
using Parts = const nn::ModuleList&;

const Options four_bits{.weight_bits = 4, .activation_bits = 4, .input_bits = 4};
const Options weights_only{.activation_bits = quant::unquantized};

Lambda layer_of(const std::function<Tensor(const Tensor&)>& function) {
  return Lambda([function](const Tensor& x, Parts) { return function(x); });
}

quant::QuantizerFactory fixed(double scale, double zero, int64_t top = 255) {
  return [=](const quant::Target&) -> nn::Child<quant::Quantizer> {
    return quant::FixedQParamsFakeQuantize(scale, zero, {.quant_min = 0, .quant_max = top});
  };
}

OnnxCase with_inputs(nn::Sequential model, const std::function<Tensor(int64_t)>& inputs,
                     const Options& options = {}) {
  quant::prepare(model, inputs(2), options);
  model(inputs(16));
  return {std::move(model), inputs};
}

/// The inputs of the test reach beyond the grids.
OnnxCase with_noise(nn::Sequential model, const Shape& example, const Options& options = {}) {
  const auto noise = [example](int64_t batch) {
    Shape shape = example;
    shape.insert(0, batch);
    return randn(shape);
  };
  OnnxCase result = with_inputs(std::move(model), noise, options);
  result.inputs = [noise](int64_t batch) { return noise(batch) * 1.5; };
  return result;
}

template <class Layer>
Layer filled(Layer layer, const Tensor& weight, const Tensor& bias) {
  const NoGrad no_grad;
  layer.weight.master().copy_(weight);
  layer.bias.master().copy_(bias);
  return layer;
}

nn::BatchNorm2d signed_norm() {
  return filled(nn::BatchNorm2d(4), tensor({1.5, -0.7, 0.0, -2.0}), tensor({0.1, 0.3, 0.6, -0.2}));
}

nn::Sequential then_linear(nn::Sequential body, int64_t features) {
  return nn::sequential(std::move(body), nn::Flatten(), nn::Linear(features, 5));
}

nn::Sequential signed_block() {
  return then_linear(nn::sequential(nn::Conv2d(2, 4, 3), nn::MaxPool2d(2), signed_norm()), 36);
}

OnnxCase ceil_mode_average() {
  const auto one_to_16 = [](int64_t batch) {
    return arange(1.0, 17.0).reshape({1, 1, 4, 4}).expand({batch, 1, 4, 4}).contiguous();
  };
  return with_inputs(
      nn::sequential(filled(nn::Conv2d(1, 1, 1), ones({1}), zeros({1})),
                     nn::AvgPool2d(3, {.stride = 2, .padding = 1, .ceil_mode = true})),
      one_to_16, {.activation_quantizer = fixed(0.125, 0)});
}

/// The input is rounded to one grid, and at once to another.
OnnxCase adjacent_grids() {
  const auto twice = [](const Tensor& x) {
    return quant::fake_quantize(quant::fake_quantize(x, 0.37, 128, 0, 255), 0.011, 128, 0, 255);
  };
  return with_noise(nn::sequential(layer_of(twice), nn::Linear(6, 3)), {6}, weights_only);
}

OnnxCase affine_weights() {
  const auto affine = [](const quant::Target& target) -> nn::Child<quant::Quantizer> {
    return quant::FakeQuantize(quant::MinMaxObserver({.axis = target.channel_axis}));
  };
  return with_noise(nn::sequential(nn::Conv2d(2, 2, 1, {.bias = false}), signed_block()), {2, 8, 8},
                    {.weight_quantizer = affine});
}

Tensor arithmetic(const Tensor& x) {
  const Tensor positive = abs(x) + 1;
  const Tensor steps = floor(x) + ceil(x) + round(x) + sign(x);
  return stack({exp(x / 4),
                log(positive),
                sqrt(positive),
                rsqrt(positive),
                reciprocal(positive),
                sin(x) * cos(x),
                erf(-x),
                square(x),
                pow(positive, 1.5),
                steps,
                maximum(x, 0.5),
                minimum(x, -x),
                clamp(x, -1, 0.5),
                hardtanh(x, -2, 1),
                relu(x),
                sigmoid(x),
                tanh(x),
                silu(x),
                gelu(x),
                gelu(x, "tanh"),
                leaky_relu(x, 0.2),
                softplus(x, 2, 3),
                softmax(x, 1),
                log_softmax(x, -1),
                masked_fill(x, x >= 1, 3),
                where(logical_or(x < -1, logical_and(x > 0, x != 2)), x, 0.25),
                logical_not(logical_or(x <= 0, x == 1)).to(float32)},
               1);
}

Tensor reductions(const Tensor& x) {
  return cat({sum(x, 1), mean(x, 1), amax(x, 1), amin(x, 1), prod(x, 1), logsumexp(x, 1),
              argmax(x, 1).to(float32), argmin(x, 1).to(float32)},
             1);
}

Tensor moves(const Tensor& x) {
  const Tensor token = mean(x, {0, 1}, true).expand({x.size(0), 1, 6});
  Tensor y = cat({token, x.clone()}, 1).permute({2, 0, 1}).contiguous().slice(0, {1, {}, 2});
  y = index_select(y.reshape({-1, 5}).reshape({3, -1, 5}).transpose(0, 1), 2, tensor({4, 0, 1}));
  for (const char* mode : {"constant", "reflect", "replicate", "circular"})
    y = pad(y, {1, 2}, mode);
  return y;
}

Tensor pools(const Tensor& x) {
  const PoolOptions ceil{.stride = 2, .padding = 1, .ceil_mode = true};
  std::vector<Tensor> all{max_pool2d(x, 3, ceil),
                          avg_pool2d(x, 3, ceil),
                          max_pool2d(x, 2, {.stride = 3, .dilation = 2, .ceil_mode = true}),
                          avg_pool2d(x, 3, {.padding = 1, .count_include_pad = false}),
                          max_pool2d(pad(x - 5, {1, 1, 1, 1}), 3),
                          avg_pool2d(pad(x, {1, 1, 1, 1}), 3, {.count_include_pad = false}),
                          adaptive_max_pool2d(x, {4, 3}),
                          adaptive_avg_pool2d(x, {4, 5})};
  for (Tensor& part : all) part = part.flatten(1);
  return cat(all, 1);
}

/// Some queries have every key masked.
Tensor masked_attention(const Tensor& x) {
  const Tensor scores = matmul(x, x.transpose(1, 2));
  return scaled_dot_product_attention(x, x, x, {.attn_mask = scores < 0}) +
         scaled_dot_product_attention(x, x, x, {.attn_mask = -abs(scores), .is_causal = true});
}

OnnxCase float_part(Tensor (*function)(const Tensor&)) {
  return with_noise(
      nn::sequential(layer_of(function),
                     Lambda(
                         [](const Tensor& x, Parts parts) {
                           return cat({x.flatten(1), parts[0](x.flatten(1).narrow(1, 0, 4))}, 1);
                         },
                         {nn::Linear(4, 2)})),
      {4, 6}, weights_only);
}

nn::Sequential float_layers() {
  return nn::sequential(nn::Conv2d(2, 4, 3), signed_norm(), nn::GroupNorm(2, 4),
                        nn::ConvTranspose2d(4, 6, 2, {.stride = 2}),
                        nn::InstanceNorm2d(6, {.affine = true}), nn::LayerNorm({8, 8}),
                        nn::RMSNorm(8), nn::Linear(8, 64), nn::Flatten(), nn::Linear(3072, 5));
}

OnnxCase weight_only_matmul(int bits) {
  const auto products = [](const Tensor& x, Parts parts) {
    const auto weight = [&](int i) { return *parts[i].as<nn::Linear>()->weight; };
    return matmul(matmul(linear(x, weight(0).t()), weight(1).t()), weight(2));
  };
  const auto layer = [] { return nn::Linear(32, 32); };
  return with_noise(nn::sequential(layer(), Lambda(products, {layer(), layer(), layer()})), {3, 32},
                    {.weight_bits = bits, .activation_bits = quant::unquantized});
}

}  // namespace

const std::map<std::string, OnnxCase (*)()>& onnx_cases() {
  static const std::map<std::string, OnnxCase (*)()> cases{
      {"narrow_range",
       [] {
         return with_noise(nn::sequential(nn::Linear(6, 9), nn::Linear(9, 3)), {6},
                           {.weight_bits = 3, .activation_bits = 3, .input_bits = 5});
       }},
      {"equalized_input",
       [] {
         auto model = nn::sequential(nn::Linear(3, 9), nn::Linear(9, 3));
         quant::equalize(model, randn({16, 3}));
         return with_noise(std::move(model), {3});
       }},
      {"negatives_through_reshape",
       [] {
         return with_noise(then_linear(nn::sequential(nn::Conv1d(2, 3, 2)), 12), {2, 5});
       }},
      {"bias_between_codes",
       [] {
         return with_noise(
             nn::sequential(filled(nn::Linear(1, 1), ones({1}), tensor({0.4})),
                            filled(nn::Linear(1, 1), ones({1}), tensor({0.4}))),
             {1},
             {.weight_quantizer = fixed(1, 128),
              .activation_quantizer = fixed(0.1, 128),
              .overrides = {{.pattern = "0", .activation_quantizer = fixed(1, 128)}}});
       }},
      {"zero_channel_with_bias",
       [] {
         const Tensor weight = tensor({0.0, 1.0}).unsqueeze(1);
         return with_noise(nn::sequential(filled(nn::Linear(4, 2), weight, tensor({50.0, 0.0})),
                                          nn::Linear(2, 3)),
                           {4});
       }},
      {"largest_products",
       [] {
         const auto layer = [] { return filled(nn::Conv1d(64, 64, 1), ones({1}), zeros({1})); };
         return with_inputs(then_linear(nn::sequential(layer(), layer()), 128), [](int64_t batch) {
           return 1 - rand({batch, 64, 2}) / 8;
         });
       }},
      {"adjacent_grids", adjacent_grids},
      {"relu_at_4_bits",
       [] {
         Options options = four_bits;
         options.activation_quantizer = fixed(0.25, 8, 15);
         return with_noise(nn::sequential(nn::Linear(6, 9), nn::ReLU(), nn::Linear(9, 3)), {6},
                           options);
       }},
      {"ceil_mode_average", ceil_mode_average},
      {"signed_multipliers",
       [] {
         return with_noise(signed_block(), {2, 8, 8});
       }},
      {"signed_multipliers_at_4_bits",
       [] {
         return with_noise(signed_block(), {2, 8, 8}, four_bits);
       }},
      {"binary",
       [] {
         return with_noise(signed_block(), {2, 8, 8},
                           {.weight_bits = 1, .activation_bits = 1, .input_bits = 1});
       }},
      {"sign_of_zero",
       [] {
         auto model = nn::sequential(nn::Linear(4, 9, {.bias = false}), nn::Linear(9, 3));
         return with_noise(std::move(model), {4},
                           {.weight_bits = 1,
                            .activation_bits = 1,
                            .input_bits = 1,
                            .weight_quantizer = quant::binary({.scaling = quant::Scaling::none})});
       }},
      {"clamps_per_channel",
       [] {
         auto body = nn::sequential(nn::Conv2d(2, 4, 3), nn::ReLU(), signed_norm());
         return with_noise(then_linear(std::move(body), 16), {2, 4, 4});
       }},
      {"zero_points_per_channel", affine_weights},
      {"normalized_constant",
       [] {
         return with_inputs(nn::sequential(nn::LayerNorm(24), nn::Linear(24, 3)),
                            [](int64_t batch) {
                              return rand({batch, 1}) * full({24}, 100.0);
                            },
                            {.placement = quant::Placement::everywhere});
       }},
      {"resnet8",
       [] {
         return with_noise(zoo::resnet8(), {3, 32, 32});
       }},
      {"dscnn",
       [] {
         return with_noise(zoo::dscnn(), {1, 49, 10});
       }},

      {"float_arithmetic", [] { return float_part(arithmetic); }},
      {"float_reductions", [] { return float_part(reductions); }},
      {"float_moves", [] { return float_part(moves); }},
      {"float_pools",
       [] { return float_part([](const Tensor& x) { return pools(x.unsqueeze(1)); }); }},
      {"float_attention", [] { return float_part(masked_attention); }},
      {"float_layers",
       [] {
         return with_noise(float_layers(), {2, 6, 6}, weights_only);
       }},
      {"float_grouped_weights",
       [] {
         return with_noise(float_layers(), {2, 6, 6},
                           {.weight_bits = 4,
                            .activation_bits = quant::unquantized,
                            .weight_quantizer = quant::per_group(16)});
       }},
      {"float_matmul_at_1_bit", [] { return weight_only_matmul(1); }},
      {"float_matmul_at_4_bits", [] { return weight_only_matmul(4); }},
      {"float_matmul_at_8_bits", [] { return weight_only_matmul(8); }},
      {"float_16_bits",
       [] {
         return with_noise(signed_block(), {2, 8, 8}, {.weight_bits = 12, .activation_bits = 16});
       }},
      {"float_weights_between_grids",
       [] {
         return with_noise(nn::sequential(nn::Conv2d(2, 2, 3), signed_block()), {2, 10, 10},
                           {.weight_bits = quant::unquantized});
       }},
      {"float_gpt",
       [] {
         return with_inputs(nn::sequential(zoo::Gpt()), [](int64_t batch) {
           return randint(0, zoo::Gpt::vocabulary, {batch, 6});
         });
       }},
  };
  return cases;
}

}  // namespace stepgrad::testing
