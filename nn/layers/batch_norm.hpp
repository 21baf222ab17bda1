#pragma once

#include <stepgrad/nn/module/module.hpp>

namespace stepgrad::nn {

struct BatchNormOptions {
  double eps = 1e-5;
  /// With none, the running statistics are the plain average over all batches.
  std::optional<double> momentum = 0.1;
  bool affine = true;
  bool track_running_stats = true;
};

/// What batch norm and instance norm share: a weight, a bias and running statistics per channel.
class ChannelNorm : public Module {
 public:
  std::string type_name() const override { return name_; }
  std::string extra_repr() const override;

  /// While frozen, the layer uses its running statistics and leaves them alone, even after
  /// `train()`. Its weight and bias still learn.
  void freeze_statistics(bool frozen = true);
  bool statistics_frozen() const { return frozen_; }
  void reset_running_stats() const;

  int axes;  ///< Spatial ones.
  int64_t num_features;
  BatchNormOptions options;
  Parameter weight, bias;
  Buffer running_mean, running_var, num_batches_tracked;

 protected:
  Tensor forward(const Tensor& x) override;
  ChannelNorm(const char* family, int axes, int64_t num_features, const BatchNormOptions& options);
  /// With `measure`, by the statistics of `x`, which also move the running ones by `momentum`.
  virtual Tensor normalize(const Tensor& x, bool measure, double momentum) const = 0;

 private:
  std::string name_;
  bool frozen_ = false;
};

/// Batch norm over a number of spatial axes that is chosen at run time.
class BatchNormNd : public ChannelNorm {
 public:
  BatchNormNd(int axes, int64_t num_features, const BatchNormOptions& options = {})
      : ChannelNorm("BatchNorm", axes, num_features, options) {}

 private:
  Tensor normalize(const Tensor& x, bool measure, double momentum) const override;
};

template <int spatial_axes>
struct BatchNorm : BatchNormNd {
  explicit BatchNorm(int64_t num_features, const BatchNormOptions& options = {})
      : BatchNormNd(spatial_axes, num_features, options) {}
};

using BatchNorm1d = BatchNorm<1>;
using BatchNorm2d = BatchNorm<2>;
using BatchNorm3d = BatchNorm<3>;

}  // namespace stepgrad::nn
