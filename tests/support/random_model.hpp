#pragma once

// Small models drawn from a seed, for property tests. This needs the library and nothing else.

#include <functional>
#include <stepgrad/quant.hpp>

namespace stepgrad::testing {

/// A module whose forward is `function(x, parts)`, as a user would write with bare ops.
struct Lambda : nn::ModuleList {
  using Function = std::function<Tensor(const Tensor& x, const nn::ModuleList& parts)>;
  explicit Lambda(Function function, const std::vector<nn::Child<nn::Module>>& parts = {});
  Tensor forward(const Tensor& x) override { return function(x, *this); }
  Function function;
};

struct RandomModel {
  nn::Sequential model;    ///< Prepared, with data seen, and in evaluation mode.
  Shape example_shape;     ///< Without the batch axis.
  int64_t vocabulary = 0;  ///< Above 0 if the model takes int64 tokens below it, and not floats.

  /// A batch that depends on the arguments alone. Some floats lie outside the input's grid.
  Tensor inputs(int64_t batch, uint64_t seed = 0) const;
};

/// A model that converts without float parts. It reseeds the default generator.
RandomModel random_model(uint64_t seed);

}  // namespace stepgrad::testing
