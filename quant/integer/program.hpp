#pragma once

// An integer model as plain data. The runtime, the file format and the exporters all read this.

#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/convolution.hpp>
#include <stepgrad/core/ops/pool_windows.hpp>
#include <stepgrad/core/tensor/codes.hpp>
#include <stepgrad/quant/grid/grid.hpp>

namespace stepgrad::quant::integer {

/// A tensor between layers. A uint8 or int32 one with a scale stands for `(code - zero) * scale`.
struct Value {
  Shape shape;  ///< At batch size 1, with axes as PyTorch has them.
  Shape order;  ///< The axes as they lie in memory, slowest first. Float parts choose their own.
  DType dtype = uint8;
  float scale = 0;  ///< 0 for what is not quantized: floats, and an embedding's indices.
  int32_t zero = 0;
  int32_t top = 0;     ///< The largest code of a uint8 value; the smallest is 0.
  int batch_axis = 0;  ///< The axis that grows with the batch, or -1.
  int32_t stride = 1;  ///< With 2, the codes are the even ones and `zero` is odd, as for a sign.

  bool quantized() const { return scale > 0; }
  /// The fewest bits that tell the codes of a quantized value apart.
  int bits() const;
  Shape shape_at(int64_t batch) const;
};

/// From a wide sum to the output's code, in int64, with ties to even:
///
///     clamp(round((sum * multiplier + offset) / 2^shift) + output.zero, low, high)
///
/// Bias, batch norm and clamps are all folded in. No sum can take the numerator to 2^53.
/// For an output with stride 2, the offset is half a step less and an odd result is raised by 1.
/// That gives the nearest even code, and the higher one on a tie.
struct Requantization {
  Shape shape;  ///< Of the arrays, which are row-major. It broadcasts to the output's.
  std::vector<int32_t> multiplier;
  std::vector<int64_t> offset;
  std::vector<uint8_t> shift;      ///< At most 62.
  std::vector<int32_t> low, high;  ///< May hold one element for all.

  bool operator==(const Requantization&) const = default;
};

// The layers that make sums. Their inputs are uint8, and `x` means `code - zero`.

/// sum(x * (weight byte - weight zero)). With a weight of two axes it is a Linear over the last
/// axis, between row-major values; otherwise a convolution between channels-last ones.
struct Product {
  Codes weight;  ///< Contiguous, in PyTorch's shape. Its scales are already in the multipliers.
  ConvOptions options;
  bool transposed = false;
  Requantization requantization;
};

/// Row `index` of `weight`, less its zero. The requantization's shape is [rows].
struct Embedding {
  Codes weight;
  Requantization requantization;
};

/// The sum of `factors[i] * x[i]` over inputs laid out like the output. One input is a rescaling.
struct Sum {
  std::vector<int32_t> factors;
  Requantization requantization;
};

/// The product of two inputs laid out like the output.
struct Multiply {
  Requantization requantization;
};

/// The options of a pooling, which is between channels-last values.
struct Pooling {
  Shape kernel_size;  ///< Empty if the pooling is adaptive.
  PoolOptions options;

  PoolWindows windows(const Value& input, const Value& output) const;
};

/// The sum of x over a window, times `(numerator + divisor / 2) / divisor`.
struct AveragePool {
  Pooling pooling;
  int32_t numerator = 1;
  Requantization requantization;
};

/// Each `group_size` elements of a row-major value, less their mean and over their deviation, in
/// fixed point. normalize.hpp has the arithmetic.
struct Normalize {
  int64_t group_size = 1;
  int variance_shift = 0;
  int64_t epsilon = 1;
  int fraction_bits = 0;
  Requantization requantization;
};

/// Output code `entries[input code]`, in the input's order.
struct LookupTable {
  std::vector<int32_t> entries;
};

// The layers that only move uint8 or int32 codes, so that inputs and output share one grid. Their
// values may lie in any order, except where it says otherwise.

struct MaxPool {
  Pooling pooling;
  /// For each channel, whether to take the minimum, as before a negative batch-norm weight.
  std::vector<uint8_t> minimum;
};
/// Between row-major values.
struct Reshape {};
/// Broadcasts to the output's shape, or just changes the order.
struct Expand {};
/// The output's order is such that no element moves.
struct Permute {
  Shape dims;
};
struct Slice {
  int axis = 0;
  int64_t start = 0, step = 1;
};
/// Surrounds the input with the code for 0.
struct Pad {
  Shape before;  ///< For each axis.
};
struct Concat {
  int axis = 0;
};

// The boundary to floats, and float parts.

/// From float32, as `quant::quantize` does it.
struct Quantize {
  /// Multiplies the floats first, as equalization asks. It broadcasts to them, at their rank.
  std::optional<Tensor> factor{};
};
struct Dequantize {};
/// With a grid, `tensor` holds codes as `quant::quantize` gives them.
struct Constant {
  Tensor tensor;
  std::optional<Grid> grid;
};
/// An op of the library, run as in training. An input that was left out is -1.
struct FloatOp {
  std::string name;
  Attributes attributes;
};

using Operation = std::variant<Product, Embedding, Sum, Multiply, AveragePool, Normalize,
                               LookupTable, MaxPool, Reshape, Expand, Permute, Slice, Pad, Concat,
                               Quantize, Dequantize, Constant, FloatOp>;

/// The name of the operation at that index. Files hold it.
const char* kind_name(size_t index);

struct Layer {
  std::string name;  ///< The path of the module that it came from.
  Operation operation;
  std::vector<int> inputs;
  int output = 0;

  /// "product", "max_pool" and so on.
  const char* kind() const { return kind_name(operation.index()); }
  // Null for layers that have none.
  const Requantization* requantization() const;
  const Codes* weight() const;
};

struct Program {
  std::vector<Value> values;
  std::vector<Layer> layers;  ///< Each after those that make its inputs.
  std::vector<int> inputs;
  int output = 0;
  std::vector<std::string> labels;  ///< Names for the classes along the output's last axis, if any.

  /// The layer that makes a value; null for an input.
  const Layer* producer(int value) const;
};

/// The width that a weight is stored at.
int bits_for(const Codes& weight);

/// One line for each layer.
std::string to_string(const Program& program);

}  // namespace stepgrad::quant::integer
