#pragma once

#include <stepgrad/core/ops/rectifiers.hpp>
#include <stepgrad/core/ops/softmax.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/nn/module/module.hpp>

namespace stepgrad::nn {

struct ReLU : Module {
  Tensor forward(const Tensor& x) override { return relu(x); }
};

struct ReLU6 : Module {
  Tensor forward(const Tensor& x) override { return relu6(x); }
};

struct Sigmoid : Module {
  Tensor forward(const Tensor& x) override { return sigmoid(x); }
};

struct Tanh : Module {
  Tensor forward(const Tensor& x) override { return tanh(x); }
};

struct SiLU : Module {
  Tensor forward(const Tensor& x) override { return silu(x); }
};

struct GELU : Module {
  /// "none" or "tanh".
  explicit GELU(std::string approximate = "none");
  Tensor forward(const Tensor& x) override { return gelu(x, approximate); }
  std::string extra_repr() const override { return "approximate='" + approximate + "'"; }
  std::string approximate;
};

struct LeakyReLU : Module {
  explicit LeakyReLU(double negative_slope = 0.01) : negative_slope(negative_slope) {}
  Tensor forward(const Tensor& x) override { return leaky_relu(x, negative_slope); }
  std::string extra_repr() const override;
  double negative_slope;
};

struct Hardtanh : Module {
  explicit Hardtanh(double min_val = -1, double max_val = 1);
  Tensor forward(const Tensor& x) override { return hardtanh(x, min_val, max_val); }
  std::string extra_repr() const override;
  double min_val, max_val;
};

struct Softmax : Module {
  explicit Softmax(int64_t dim) : dim(dim) {}
  Tensor forward(const Tensor& x) override { return softmax(x, dim); }
  std::string extra_repr() const override { return "dim=" + std::to_string(dim); }
  int64_t dim;
};

struct LogSoftmax : Softmax {
  using Softmax::Softmax;
  Tensor forward(const Tensor& x) override { return log_softmax(x, dim); }
};

}  // namespace stepgrad::nn
