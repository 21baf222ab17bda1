#pragma once

#include <map>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/quant/export/onnx_writer.hpp>

namespace stepgrad::quant::onnx {

/// A float part on its way to ONNX: the attributes of its op, and its inputs as names in the graph.
struct FloatCall : Attributes {
  Writer& w;
  const Layer& layer;
  const Value& output;

  bool given(size_t i) const { return i < layer.inputs.size() && layer.inputs[i] >= 0; }
  const Value& input(size_t i = 0) const { return w.program.values[layer.inputs[i]]; }
  /// An input in this dtype, because ONNX promotes nothing.
  Name as(DType dtype, size_t i) const {
    if (!given(i)) return {};
    const Name name = w.real_of(layer.inputs[i]);
    return input(i).dtype == dtype ? name : w.node("Cast", {name}, {{"to", element_type(dtype)}});
  }
  Name x(size_t i = 0) const { return as(output.dtype, i); }
  std::vector<Name> all() const {
    std::vector<Name> names(layer.inputs.size());
    for (size_t i = 0; i < names.size(); ++i) names[i] = x(i);
    return names;
  }
  Name number(double value) const {
    return w.constant(scalar_tensor(value, float64).to(output.dtype));
  }
  Name list(std::string_view name) const {
    return w.integers({shape(name).begin(), shape(name).end()});
  }
};

using Call = const FloatCall&;
/// By the name of the op.
using FloatForms = std::map<std::string, Name (*)(Call)>;

const FloatForms& float_layers();

}  // namespace stepgrad::quant::onnx
