#pragma once

#include <stepgrad/core/ops/sizes.hpp>
#include <stepgrad/core/tensor/tensor.hpp>

// Pooling over the last `axes` axes of [batch, channels, ...] or [channels, ...].
namespace stepgrad {

struct PoolOptions {
  Sizes stride{};  ///< The kernel size if left out.
  Sizes padding = 0;
  Sizes dilation = 1;  ///< For max pooling only.
  bool ceil_mode = false;
  bool count_include_pad = true;  ///< For average pooling only.
};

enum class Pool { max, avg };

/// Max or average pooling over `axes` spatial axes, 1 to 3.
Tensor pool(Pool kind, int axes, const Tensor& x, const Sizes& kernel_size,
            const PoolOptions& options = {});
/// The same, with windows chosen to give `output_size`.
Tensor adaptive_pool(Pool kind, int axes, const Tensor& x, const Sizes& output_size);

// The same under PyTorch's names.
template <Pool kind, int axes>
struct PoolFunction {
  Tensor operator()(const Tensor& x, const Sizes& kernel_size,
                    const PoolOptions& options = {}) const {
    return pool(kind, axes, x, kernel_size, options);
  }
};
template <Pool kind, int axes>
struct AdaptivePoolFunction {
  Tensor operator()(const Tensor& x, const Sizes& output_size) const {
    return adaptive_pool(kind, axes, x, output_size);
  }
};
inline constexpr PoolFunction<Pool::max, 1> max_pool1d;
inline constexpr PoolFunction<Pool::max, 2> max_pool2d;
inline constexpr PoolFunction<Pool::max, 3> max_pool3d;
inline constexpr PoolFunction<Pool::avg, 1> avg_pool1d;
inline constexpr PoolFunction<Pool::avg, 2> avg_pool2d;
inline constexpr PoolFunction<Pool::avg, 3> avg_pool3d;
inline constexpr AdaptivePoolFunction<Pool::max, 1> adaptive_max_pool1d;
inline constexpr AdaptivePoolFunction<Pool::max, 2> adaptive_max_pool2d;
inline constexpr AdaptivePoolFunction<Pool::max, 3> adaptive_max_pool3d;
inline constexpr AdaptivePoolFunction<Pool::avg, 1> adaptive_avg_pool1d;
inline constexpr AdaptivePoolFunction<Pool::avg, 2> adaptive_avg_pool2d;
inline constexpr AdaptivePoolFunction<Pool::avg, 3> adaptive_avg_pool3d;

}  // namespace stepgrad
