#pragma once

#include <functional>
#include <stepgrad/quant/integer/program.hpp>

namespace stepgrad::quant::integer {

/// A layer ready to run, with its weights packed. Call it where interceptors and autograd are off.
using Step = std::function<Tensor(const std::vector<Tensor>& inputs, int64_t batch)>;

/// The one implementation of each layer: evaluation of a prepared model runs it too.
Step compile(const Layer& layer, const std::vector<Value>& values);

/// A layer's values, as its implementation takes them.
struct Ports {
  std::vector<Value> inputs;
  Value output;

  Tensor new_output(int64_t batch) const {
    return empty_in_order(output.shape_at(batch), output.order, output.dtype);
  }
};

// In arithmetic_steps.cpp.
Step make_step(const Product& op, const Ports& ports);
Step make_step(const Embedding& op, const Ports& ports);
Step make_step(const Sum& op, const Ports& ports);
Step make_step(const Multiply& op, const Ports& ports);
Step make_step(const AveragePool& op, const Ports& ports);
Step make_step(const LookupTable& op, const Ports& ports);
Step make_step(const MaxPool& op, const Ports& ports);
// In normalize.cpp.
Step make_step(const Normalize& op, const Ports& ports);

}  // namespace stepgrad::quant::integer
