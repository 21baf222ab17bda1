#pragma once

#include <stepgrad/core/ops/rectifiers.hpp>
#include <stepgrad/core/ops/softmax.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/nn/module/module.hpp>

namespace stepgrad::nn {

struct ReLU : Module {
 protected:
  Tensor forward(const Tensor& x) override { return relu(x); }
};

struct ReLU6 : Module {
 protected:
  Tensor forward(const Tensor& x) override { return relu6(x); }
};

struct Sigmoid : Module {
 protected:
  Tensor forward(const Tensor& x) override { return sigmoid(x); }
};

struct Tanh : Module {
 protected:
  Tensor forward(const Tensor& x) override { return tanh(x); }
};

struct SiLU : Module {
 protected:
  Tensor forward(const Tensor& x) override { return silu(x); }
};

struct GELU : Module {
  /// "none" or "tanh".
  explicit GELU(std::string approximate = "none");
  std::string extra_repr() const override { return "approximate='" + approximate + "'"; }
  std::string approximate;

 protected:
  Tensor forward(const Tensor& x) override { return gelu(x, approximate); }
};

struct LeakyReLU : Module {
  explicit LeakyReLU(double negative_slope = 0.01) : negative_slope(negative_slope) {}
  std::string extra_repr() const override;
  double negative_slope;

 protected:
  Tensor forward(const Tensor& x) override { return leaky_relu(x, negative_slope); }
};

struct Hardtanh : Module {
  explicit Hardtanh(double min_val = -1, double max_val = 1);
  std::string extra_repr() const override;
  double min_val, max_val;

 protected:
  Tensor forward(const Tensor& x) override { return hardtanh(x, min_val, max_val); }
};

struct Softmax : Module {
  explicit Softmax(int64_t dim) : dim(dim) {}
  std::string extra_repr() const override { return "dim=" + std::to_string(dim); }
  int64_t dim;

 protected:
  Tensor forward(const Tensor& x) override { return softmax(x, dim); }
};

struct LogSoftmax : Softmax {
  using Softmax::Softmax;

 protected:
  Tensor forward(const Tensor& x) override { return log_softmax(x, dim); }
};

}  // namespace stepgrad::nn
