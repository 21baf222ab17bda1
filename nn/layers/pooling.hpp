#pragma once

#include <stepgrad/core/ops/pooling.hpp>
#include <stepgrad/nn/module/module.hpp>

namespace stepgrad::nn {

/// Pooling whose kind and number of spatial axes are chosen at run time.
struct PoolNd : Module {
  PoolNd(Pool kind, int axes, const Sizes& kernel_size, const PoolOptions& options = {});
  std::string type_name() const override;
  std::string extra_repr() const override;

  Pool kind;
  int axes;
  Sizes kernel_size;
  PoolOptions options;

 protected:
  Tensor forward(const Tensor& x) override { return pool(kind, axes, x, kernel_size, options); }
};

/// The same for adaptive pooling.
struct AdaptivePoolNd : Module {
  AdaptivePoolNd(Pool kind, int axes, const Sizes& output_size);
  std::string type_name() const override;
  std::string extra_repr() const override;

  Pool kind;
  int axes;
  Sizes output_size;

 protected:
  Tensor forward(const Tensor& x) override { return adaptive_pool(kind, axes, x, output_size); }
};

template <Pool pool_kind, int pool_axes>
struct PoolLayer : PoolNd {
  explicit PoolLayer(const Sizes& kernel_size, const PoolOptions& options = {})
      : PoolNd(pool_kind, pool_axes, kernel_size, options) {}
};

template <Pool pool_kind, int pool_axes>
struct AdaptivePoolLayer : AdaptivePoolNd {
  explicit AdaptivePoolLayer(const Sizes& output_size)
      : AdaptivePoolNd(pool_kind, pool_axes, output_size) {}
};

using MaxPool1d = PoolLayer<Pool::max, 1>;
using MaxPool2d = PoolLayer<Pool::max, 2>;
using MaxPool3d = PoolLayer<Pool::max, 3>;
using AvgPool1d = PoolLayer<Pool::avg, 1>;
using AvgPool2d = PoolLayer<Pool::avg, 2>;
using AvgPool3d = PoolLayer<Pool::avg, 3>;
using AdaptiveMaxPool1d = AdaptivePoolLayer<Pool::max, 1>;
using AdaptiveMaxPool2d = AdaptivePoolLayer<Pool::max, 2>;
using AdaptiveMaxPool3d = AdaptivePoolLayer<Pool::max, 3>;
using AdaptiveAvgPool1d = AdaptivePoolLayer<Pool::avg, 1>;
using AdaptiveAvgPool2d = AdaptivePoolLayer<Pool::avg, 2>;
using AdaptiveAvgPool3d = AdaptivePoolLayer<Pool::avg, 3>;

}  // namespace stepgrad::nn
