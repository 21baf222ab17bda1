#pragma once

#include <stepgrad/quant/prepare/prepare.hpp>

// Graphs in Graphviz's DOT language: `dot -Tsvg model.dot -o model.svg` draws one.
namespace stepgrad::quant {

/// The ops that a model, prepared or not, runs on `example`, with their parameters and shapes. It
/// changes no state.
std::string model_to_dot(nn::Module& model, const Example& example);

/// The nodes that `x.backward()` would visit. With a model, its parameters are named.
std::string autograd_to_dot(const Tensor& x);
std::string autograd_to_dot(const Tensor& x, const nn::Module& model);

}  // namespace stepgrad::quant
