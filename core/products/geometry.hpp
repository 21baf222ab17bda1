#pragma once

#include <stepgrad/core/ops/convolution.hpp>
#include <stepgrad/core/products/offsets.hpp>

namespace stepgrad {

/// The checked sizes of a convolution. A Linear is one with no spatial axes.
struct ConvGeometry {
  /// `x` is [batch, channels, ...]. Errors name `op`.
  ConvGeometry(std::string_view op, const Shape& x, const Shape& weight, const ConvOptions& options,
               bool transposed);

  Shape input, output, weight;
  Shape stride, padding, dilation;
  int64_t groups;
  bool transposed;

  int axes() const { return input.size() - 2; }
  bool depthwise() const {
    return axes() > 0 && groups > 1 && input[1] == groups && output[1] == groups;
  }
  /// The convolution that carries the output's gradient back to the input.
  ConvGeometry reversed() const;
  ConvGeometry with_batch(int64_t batch) const;
};

/// A convolution as matrix products, one for each group, over a padded, channels-last input.
/// Rows are the output's pixels, the depth is the taps and input channels, and columns are the
/// output channels.
struct ConvPlan {
  /// `weight_strides` are those of the weight tensor.
  ConvPlan(const ConvGeometry& geometry, const Shape& weight_strides);

  /// Element (group, i, j) of an operand lies at `start + batches[group] + rows[i] + columns[j]`.
  struct Operand {
    int64_t start = 0;
    Offsets rows, columns, batches;

    template <class T>
    Matrices<T> at(T* data) const {
      return {data + start, rows, columns, batches};
    }
  };
  struct Product {
    Operand input, weight, output;

    /// The product over `count` of the `batch` examples that it was planned for.
    Product first_examples(int64_t count, int64_t batch) const;
  };

  /// One, except that a strided transposed convolution has one for each position within a stride,
  /// because each of those meets other taps.
  std::vector<Product> products;
  Shape padded;  ///< The shape of the padded input.
  bool pads;     ///< Whether that differs from the input's.
  Shape margin;  ///< The padding before each spatial axis.
};

}  // namespace stepgrad
