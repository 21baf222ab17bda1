#include <cmath>
#include <stepgrad/nn.hpp>

#include "support/fixture.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

/// Loads PyTorch's state, and checks both modes, the parameters' gradients and the buffers after.
void check_layer(const std::string& name, const nn::Child<nn::Module>& prototype) {
  INFO(name);
  const Fixture fixture("layers");
  const TensorMap stored = fixture.tensors().under(name + "/");
  nn::Child<nn::Module> layer;
  for (const bool training : {false, true}) {
    fixture.check(name + (training ? "/train" : "/eval"), [&](const Inputs& x) {
      layer = nn::clone(prototype);
      nn::load_state_dict(*layer, stored.under("before/"));
      return layer->train(training).call(x);
    });
  }
  for (const auto& [key, parameter] : layer->named_parameters())
    check_close(parameter.grad(), stored.at("grads/" + key), 1e-4, 1e-5);
  for (const auto& [key, buffer] : layer->named_buffers()) {
    // PyTorch's instance norm has this counter and never moves it.
    if (key == "num_batches_tracked" && name.starts_with("instance")) continue;
    check_close(buffer, stored.at("after/" + key));
  }
}

struct OpNames : Interceptor {
  std::vector<std::string> names;
  Tensor intercept(const OpCall& call, Tensor result) override {
    names.push_back(call.name);
    return result;
  }
};

}  // namespace

TEST_CASE("linear, convolution and embedding layers agree with PyTorch") {
  check_layer("linear", nn::Linear(5, 3));
  check_layer("linear_no_bias", nn::Linear(5, 3, {.bias = false}));
  check_layer("conv1d",
              nn::Conv1d(4, 6, 3, {.stride = 2, .padding = 2, .dilation = 2, .groups = 2}));
  check_layer("conv2d", nn::Conv2d(2, 3, {3, 2}, {.stride = {2, 1}, .padding = 1, .bias = false}));
  check_layer("conv3d", nn::Conv3d(2, 3, 2));
  check_layer(
      "conv_transpose1d",
      nn::ConvTranspose1d(4, 6, 3, {.stride = 2, .padding = 1, .output_padding = 1, .groups = 2}));
  check_layer("conv_transpose2d", nn::ConvTranspose2d(2, 3, 2, {.stride = 2}));
  check_layer("embedding", nn::Embedding(5, 3, {.padding_idx = -1}));
}

TEST_CASE("normalization layers agree with PyTorch") {
  check_layer("batch_norm1d", nn::BatchNorm1d(3));
  check_layer("batch_norm1d_average",
              nn::BatchNorm1d(3, {.momentum = std::nullopt, .affine = false}));
  check_layer("batch_norm2d", nn::BatchNorm2d(3, {.eps = 0.01, .momentum = 0.3}));
  check_layer("batch_norm3d", nn::BatchNorm3d(2, {.track_running_stats = false}));
  check_layer("layer_norm", nn::LayerNorm({3, 5}));
  check_layer("layer_norm_no_bias", nn::LayerNorm(5, {.eps = 0.1, .bias = false}));
  check_layer("rms_norm", nn::RMSNorm(5));
  check_layer("group_norm", nn::GroupNorm(2, 4));
  check_layer("instance_norm1d", nn::InstanceNorm1d(3));
  check_layer("instance_norm2d",
              nn::InstanceNorm2d(3, {.affine = true, .track_running_stats = true}));
  check_layer("instance_norm3d", nn::InstanceNorm3d(2, {.affine = true}));
}

TEST_CASE("pooling layers agree with PyTorch") {
  const PoolOptions ceil{.ceil_mode = true}, padded{.stride = 2, .padding = 1};
  check_layer("max_pool1d", nn::MaxPool1d(2, ceil));
  check_layer("max_pool2d", nn::MaxPool2d(2, ceil));
  check_layer("max_pool3d", nn::MaxPool3d(2, ceil));
  check_layer("avg_pool1d", nn::AvgPool1d(3, padded));
  check_layer("avg_pool2d", nn::AvgPool2d(3, padded));
  check_layer("avg_pool3d", nn::AvgPool3d(3, padded));
  check_layer("adaptive_max_pool1d", nn::AdaptiveMaxPool1d(2));
  check_layer("adaptive_max_pool2d", nn::AdaptiveMaxPool2d({2, 2}));
  check_layer("adaptive_max_pool3d", nn::AdaptiveMaxPool3d(2));
  check_layer("adaptive_avg_pool1d", nn::AdaptiveAvgPool1d(2));
  check_layer("adaptive_avg_pool2d", nn::AdaptiveAvgPool2d(2));
  check_layer("adaptive_avg_pool3d", nn::AdaptiveAvgPool3d(2));
}

TEST_CASE("activation layers agree with PyTorch") {
  check_layer("relu", nn::ReLU());
  check_layer("relu6", nn::ReLU6());
  check_layer("sigmoid", nn::Sigmoid());
  check_layer("tanh", nn::Tanh());
  check_layer("silu", nn::SiLU());
  check_layer("gelu", nn::GELU());
  check_layer("gelu_tanh", nn::GELU("tanh"));
  check_layer("leaky_relu", nn::LeakyReLU(0.2));
  check_layer("hardtanh", nn::Hardtanh(-2, 3));
  check_layer("softmax", nn::Softmax(1));
  check_layer("log_softmax", nn::LogSoftmax(-1));
  check_layer("flatten", nn::Flatten());
}

TEST_CASE("multi-head attention agrees with PyTorch") {
  check_layer("attention", nn::MultiheadAttention(6, 2));
  check_layer("attention_unbatched", nn::MultiheadAttention(6, 3, {.bias = false}));
  check_layer("attention_causal",
              nn::MultiheadAttention(6, 2, {.batch_first = true, .is_causal = true}));
  check_layer("attention_cross", nn::MultiheadAttention(6, 2));
}

TEST_CASE("a model prints as in PyTorch") {
  const auto model = nn::sequential(
      nn::Conv2d(2, 4, {3, 1}, {.padding = 1, .groups = 2, .bias = false}),
      nn::sequential(nn::MaxPool2d(2), nn::AvgPool2d(3, {.stride = 1}),
                     nn::AdaptiveAvgPool2d({1, 2}), nn::ReLU()),
      nn::ConvTranspose1d(2, 4, 3, {.stride = 2, .output_padding = 1}), nn::Hardtanh(),
      nn::Flatten(), nn::Embedding(5, 3, {.padding_idx = 0}), nn::RMSNorm(4), nn::Linear(8, 2));
  const auto text = Fixture("layers")["printed"].to_vector<uint8_t>();
  CHECK(to_string(model) == std::string(text.begin(), text.end()));
}

TEST_CASE("weights start with PyTorch's spread") {
  manual_seed(1);
  const auto check_uniform = [](const Tensor& weight, double bound) {
    CHECK(max(abs(weight)).item() <= bound * 1.0001);
    CHECK(stddev(weight).item() == Approx(bound / std::sqrt(3)).epsilon(0.05));
  };
  check_uniform(nn::Linear(100, 50).weight, 0.1);
  check_uniform(nn::Linear(100, 2000).bias, 0.1);
  check_uniform(nn::Conv2d(8, 64, 5, {.groups = 2}).weight, 0.1);
  check_uniform(nn::ConvTranspose2d(64, 4, 5).weight, 0.1);
  check_uniform(nn::MultiheadAttention(24, 2).in_proj_weight, 0.25);
  const nn::Embedding embedding(100, 50, {.padding_idx = 3});
  CHECK(stddev(embedding.weight).item() == Approx(1).epsilon(0.05));
  check_equal((*embedding.weight)[3], zeros({50}));
}

TEST_CASE("dropout zeroes a share, scales the rest, and masks the gradient alike") {
  manual_seed(2);
  const Tensor x = ones({100, 100}).requires_grad_();
  nn::Dropout dropout(0.2);
  const Tensor y = dropout(x);
  CHECK(sum(y == 0).item() == Approx(2000).margin(150));
  CHECK(sum(y == 0).item() + sum(y == 1.25).item() == 10000);
  sum(y).backward();
  check_equal(x.grad(), y);
  check_equal(dropout.eval()(x), x);
  check_equal(nn::dropout(x, 1), zeros({100, 100}));
}

TEST_CASE("a model runs the same ops in both modes and at any batch size") {
  auto model = nn::sequential(nn::Conv1d(2, 4, 3), nn::BatchNorm1d(4), nn::ReLU(), nn::Dropout(),
                              nn::MultiheadAttention(6, 2, {.dropout = 0.1}), nn::Flatten(),
                              nn::Linear(24, 2));
  const auto ops = [&](bool training, int64_t batch) {
    const Tensor x = randn({batch, 2, 8});
    OpNames seen;
    const InterceptorScope scope(&seen);
    model.train(training)(x);
    return seen.names;
  };
  const auto expected = ops(true, 3);
  CHECK(expected.at(3) == "dropout");
  CHECK(ops(false, 3) == expected);
  CHECK(ops(false, 1) == expected);
}

TEST_CASE("frozen statistics stay through train(), and the weights still learn") {
  auto model = nn::sequential(nn::BatchNorm1d(1, {.eps = 0}));
  const auto layer = model[0].as<nn::BatchNorm1d>();
  const Tensor x = tensor({10.0, 12.0}).reshape({2, 1});
  nn::freeze_batch_norm(model);
  const Tensor y = model.eval().train()(x);
  check_close(y, x);
  sum(y).backward();
  CHECK(layer->weight->grad().item() == Approx(22));
  CHECK(layer->running_mean->item() == 0);
  CHECK(layer->num_batches_tracked->item() == 0);
  nn::freeze_batch_norm(model, false);
  model(x);
  CHECK(layer->running_mean->item() == Approx(1.1));
}

TEST_CASE("re-estimated statistics are the average over the batches, without dropout") {
  auto model = nn::sequential(nn::Dropout(0.9), nn::BatchNorm1d(1));
  const auto layer = model[1].as<nn::BatchNorm1d>();
  const Tensor running_mean = layer->running_mean;
  nn::freeze_batch_norm(model);
  const nn::DataLoader loader(tensor({0.0, 2.0, 4.0, 10.0}).reshape({4, 1}), {}, {.batch_size = 2});
  nn::reestimate_batch_norm(model, loader);
  const auto check_unchanged = [&] {
    CHECK(running_mean.item() == Approx(4));
    CHECK(layer->running_var->item() == Approx(10));
    CHECK(layer->statistics_frozen());
    CHECK(layer->options.momentum == 0.1);
    CHECK(model[0]->is_training());
  };
  check_unchanged();
  CHECK_THROWS_WITH(nn::reestimate_batch_norm(model, [] {}), mentions("no batch"));
  const auto second_batch_fails = [&] {
    model(ones({2, 1}));
    model(ones({2, 3}));
  };
  CHECK_THROWS_AS(nn::reestimate_batch_norm(model, second_batch_fails), ValueError);
  check_unchanged();
}

TEST_CASE("layers refuse wrong options and inputs, and name themselves") {
  CHECK_THROWS_WITH(nn::Linear(0, 3), mentions("Linear") && mentions("in_features"));
  CHECK_THROWS_WITH(nn::Conv2d(3, 4, 3, {.groups = 2}), mentions("Conv2d") && mentions("groups"));
  CHECK_THROWS_WITH(nn::Conv2d(3, 4, {3, 3, 3}), mentions("kernel_size"));
  CHECK_THROWS_WITH(nn::Conv1d(3, 4, 3, {.output_padding = 1}), mentions("transposed"));
  CHECK_THROWS_WITH(nn::MaxPool2d(2, {.stride = 0}), mentions("stride"));
  CHECK_THROWS_WITH(nn::BatchNorm2d(3, {.momentum = 2}), mentions("momentum"));
  CHECK_THROWS_WITH(nn::GroupNorm(2, 3), mentions("num_groups"));
  CHECK_THROWS_WITH(nn::Dropout(1.5), mentions("1.5"));
  CHECK_THROWS_WITH(nn::GELU("fast"), mentions("fast"));
  CHECK_THROWS_WITH(nn::Embedding(3, 2, {.padding_idx = 3}), mentions("padding_idx"));
  CHECK_THROWS_WITH(nn::MultiheadAttention(6, 4), mentions("num_heads"));
  CHECK_THROWS_WITH(nn::InstanceNorm1d(3)(ones({2, 4, 5})), mentions("[2, 4, 5]"));
  CHECK_THROWS_WITH(nn::MultiheadAttention(6, 2)(ones({2, 1, 6}), ones({2, 3, 6}), ones({2, 3, 6})),
                    mentions("batch size"));

  nn::BatchNorm2d norm(3);
  CHECK_THROWS_WITH(norm(ones({2, 3, 4})), mentions("BatchNorm2d") && mentions("[2, 3, 4]"));
  CHECK_THROWS_AS(norm(ones({1, 3, 1, 1})), ValueError);
  CHECK(norm.num_batches_tracked->item() == 0);
  check_equal(norm.running_mean, zeros({3}));
}
