#pragma once

#include <stepgrad/core/io/safetensors.hpp>
#include <stepgrad/nn/state/state_dict.hpp>
#include <stepgrad/quant/grid/grid.hpp>
#include <stepgrad/quant/uniform/levels.hpp>

namespace stepgrad::quant {

/// A model's state with some tensors as levels or in half precision. docs/formats.md has the
/// format.
class QuantizedState {
 public:
  QuantizedState();
  static QuantizedState load(const std::string& path);
  void save(const std::string& path) const;
  /// What `save` would write.
  std::string bytes() const;

  /// As bit planes if `packed`.
  void add_levels(const std::string& name, const UniformLevels& quantized, bool packed);
  /// Each level takes the bits of its group.
  void add_levels(const std::string& name, const GroupedLevels& quantized);
  /// The codes of `values`, as bit planes, on a grid with one scale and codes from 0.
  void add_codes(const std::string& name, const Tensor& values, const Grid& grid);
  void add_float16(const std::string& name, const Tensor& values);
  void add_exact(const std::string& name, const Tensor& values);

  const TensorMap& stored() const { return file_.tensors; }
  /// The values that it stands for, under the model's names.
  nn::StateDict state_dict() const;

 private:
  void add_layout(const std::string& name, const Shape& shape, int bits);

  TensorFile file_;
};

/// Writes the quantized values into a model, which needs no quantizer. All or nothing.
void restore_quantized_state(nn::Module& model, const QuantizedState& state);

}  // namespace stepgrad::quant
