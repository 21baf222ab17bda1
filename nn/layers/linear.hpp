#pragma once

#include <stepgrad/nn/module/module.hpp>

namespace stepgrad::nn {

struct LinearOptions {
  bool bias = true;
};

struct Linear : Module {
  Linear(int64_t in_features, int64_t out_features, LinearOptions options = {});
  std::string extra_repr() const override;

  int64_t in_features, out_features;
  Parameter weight;  ///< [out_features, in_features]
  Parameter bias;

 protected:
  Tensor forward(const Tensor& x) override;
};

}  // namespace stepgrad::nn
