#pragma once

#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/nn/layers/normalization.hpp>
#include <stepgrad/quant/observers/observer.hpp>
#include <stepgrad/quant/quantized/quantized_tensor.hpp>

namespace stepgrad::quant {

/// A normalization from codes to codes, in the integer model's arithmetic. It takes up to 8 bits on
/// a grid per tensor, and gives the same dtype, within one step of the exact result. Its state is
/// that of the float layer, with the output's `scale` and `zero_point`.
class QuantizedNorm : public nn::Module {
 public:
  /// Normalizes `x` onto the output's grid.
  QuantizedTensor operator()(const QuantizedTensor& x) const;
  /// Throws: the input must be a QuantizedTensor.
  Tensor forward(const Tensor& x) override;
  std::string type_name() const override { return name_; }
  std::string extra_repr() const override;

  double eps;
  nn::Parameter weight, bias;
  nn::Buffer scale, zero_point;

 protected:
  /// Copies the float layer's parameters. Without a range, the output takes the whole of its dtype.
  QuantizedNorm(const nn::Module& layer, double eps, const Grid& output, bool has_range);

  /// How a tensor of some shape is normalized.
  struct Plan {
    int64_t group_size;  ///< Consecutive elements that share statistics; 0 if those are fixed.
    Tensor factor, addend;
  };
  /// Throws if the layer cannot take this shape.
  virtual Plan plan(const Shape& shape) const = 0;

 private:
  std::string name_, float_options_;
  nn::Buffer range_;
};

/// Gives a quantized layer its two constructors.
template <class Self, class Float>
struct FromFloat {
  /// On the grid of an observer that has seen the float layer's outputs.
  static Self from_float(const Float& layer, const Observer& output_observer) {
    return Self(layer, output_observer.calculate_qparams(), true);
  }
  /// On the whole range of the input's dtype.
  static Self from_reference(const Float& layer, double scale, int64_t zero_point) {
    return Self(layer, {tensor({scale}), tensor({zero_point}), {-128, 255}}, false);
  }
};

/// `nn::LayerNorm` on codes. Make it with `from_float` or `from_reference`.
class LayerNorm : public QuantizedNorm, public FromFloat<LayerNorm, nn::LayerNorm> {
  friend FromFloat;
  LayerNorm(const nn::LayerNorm& layer, const Grid& output, bool has_range)
      : QuantizedNorm(layer, layer.options.eps, output, has_range),
        normalized_shape_(layer.normalized_shape) {}
  Plan plan(const Shape& shape) const override;

  Shape normalized_shape_;
};

/// `nn::GroupNorm` on codes. Make it with `from_float` or `from_reference`.
class GroupNorm : public QuantizedNorm, public FromFloat<GroupNorm, nn::GroupNorm> {
  friend FromFloat;
  GroupNorm(const nn::GroupNorm& layer, const Grid& output, bool has_range)
      : QuantizedNorm(layer, layer.options.eps, output, has_range),
        groups_(layer.num_groups),
        channels_(layer.num_channels) {}
  Plan plan(const Shape& shape) const override;

  int64_t groups_, channels_;
};

/// Uses running statistics if the float layer has them.
class InstanceNormNd : public QuantizedNorm {
 public:
  nn::Buffer running_mean, running_var;

 protected:
  InstanceNormNd(const nn::InstanceNormNd& layer, const Grid& output, bool has_range);

 private:
  Plan plan(const Shape& shape) const override;

  int axes_;
  int64_t channels_;
};

/// `nn::InstanceNorm` on codes. Make it with `from_float` or `from_reference`.
template <int axes>
class InstanceNorm : public InstanceNormNd,
                     public FromFloat<InstanceNorm<axes>, nn::InstanceNorm<axes>> {
  friend FromFloat<InstanceNorm, nn::InstanceNorm<axes>>;
  InstanceNorm(const nn::InstanceNormNd& layer, const Grid& output, bool has_range)
      : InstanceNormNd(layer, output, has_range) {}
};

using InstanceNorm1d = InstanceNorm<1>;
using InstanceNorm2d = InstanceNorm<2>;
using InstanceNorm3d = InstanceNorm<3>;

}  // namespace stepgrad::quant
