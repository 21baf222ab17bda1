#pragma once

#include <stepgrad/core/ops/sizes.hpp>
#include <stepgrad/nn/layers/batch_norm.hpp>

// Layers that normalize each example by its own statistics.
namespace stepgrad::nn {

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
};

struct LayerNorm : Module {
  explicit LayerNorm(const Sizes& normalized_shape, LayerNormOptions options = {});
  std::string extra_repr() const override;

  Shape normalized_shape;
  LayerNormOptions options;
  Parameter weight, bias;

 protected:
  Tensor forward(const Tensor& x) override;
};

struct RMSNormOptions {
  std::optional<double> eps{};  ///< That of the input's dtype if left out.
  bool elementwise_affine = true;
};

struct RMSNorm : Module {
  explicit RMSNorm(const Sizes& normalized_shape, RMSNormOptions options = {});
  std::string extra_repr() const override;

  Shape normalized_shape;
  RMSNormOptions options;
  Parameter weight;

 protected:
  Tensor forward(const Tensor& x) override;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
};

struct GroupNorm : Module {
  GroupNorm(int64_t num_groups, int64_t num_channels, GroupNormOptions options = {});
  std::string extra_repr() const override;

  int64_t num_groups, num_channels;
  GroupNormOptions options;
  Parameter weight, bias;

 protected:
  Tensor forward(const Tensor& x) override;
};

struct InstanceNormOptions {
  double eps = 1e-5;
  std::optional<double> momentum = 0.1;
  bool affine = false;
  bool track_running_stats = false;  ///< If so, evaluation is a batch norm by those statistics.
};

/// Instance norm over a number of spatial axes that is chosen at run time.
class InstanceNormNd : public ChannelNorm {
 public:
  InstanceNormNd(int axes, int64_t num_features, const InstanceNormOptions& options = {})
      : ChannelNorm("InstanceNorm", axes, num_features,
                    {options.eps, options.momentum, options.affine, options.track_running_stats}) {}

 private:
  Tensor normalize(const Tensor& x, bool measure, double momentum) const override;
  void track(const Tensor& x, double momentum) const;
};

template <int spatial_axes>
struct InstanceNorm : InstanceNormNd {
  explicit InstanceNorm(int64_t num_features, const InstanceNormOptions& options = {})
      : InstanceNormNd(spatial_axes, num_features, options) {}
};

using InstanceNorm1d = InstanceNorm<1>;
using InstanceNorm2d = InstanceNorm<2>;
using InstanceNorm3d = InstanceNorm<3>;

}  // namespace stepgrad::nn
