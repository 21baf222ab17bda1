#pragma once

#include <stepgrad/quant/export/onnx_graph.hpp>

namespace stepgrad::quant::onnx {

using integer::Layer;
using integer::Value;

/// A graph on its way from a program, with the patterns that integer layers and float parts share.
/// Patterns take and give real numbers, and `output` is the value that a pattern makes.
class Writer : public Graph {
 public:
  explicit Writer(const integer::Program& program);

  const integer::Program& program;
  /// For each value written so far, its real numbers. One on a fine int32 grid is left unrounded.
  std::vector<Name> reals;

  /// The same, writing a constant when it is first needed. Empty for -1.
  Name real_of(int value);
  /// The codes of a value that passed through `quantize`, or that a table made.
  Name codes_of(int value) const;

  /// QuantizeLinear and DequantizeLinear on the grid of `value`, whose codes these become.
  Name quantize(const Name& x, int value, const Value& grid);
  Name dequantize(int value, const Value& grid);
  /// Keeps x within the grid, in a way that no optimizer removes. Without that, one would merge
  /// two adjacent grids into a third, or quantize the float weights of a layer between two grids.
  Name fence(const Name& x, const Value& grid);
  /// Rounds to the odd steps of a grid with stride 2, which QuantizeLinear cannot do.
  Name snap(const Name& x, const Value& grid);
  /// DequantizeLinear of stored codes, with one scale or one for each index along `axis`.
  Name weight(const std::vector<int32_t>& values, const Shape& shape, int32_t top,
              const std::vector<double>& scales, const std::vector<int32_t>& zeros, int64_t axis);

  Name reshape(const Name& x, const Value& output);
  Name expand(const Name& x, const Value& output);
  Name slice(const Name& x, const integer::Slice& slice, const Value& output);
  /// `weight` is [out, in], as in PyTorch.
  Name linear(const Name& x, const Name& weight, const Name& bias, const Value& input,
              const Value& output);
  Name convolution(const Name& x, const Name& weight, const Name& bias, const Shape& weight_shape,
                   const ConvOptions& options, bool transposed);
  Name pool(Pool kind, const Name& x, const integer::Pooling& pooling, const Value& input,
            const Value& output);
  /// Each `group_size` elements in a row, less their mean and over their deviation.
  Name normalize(const Name& x, int64_t group_size, double eps, const Value& output);
  /// The slices of x at the indices that the value `indices` holds.
  Name gather(const Name& x, int indices, int64_t axis);

 private:
  Name constant_of(const integer::Constant& stored);
  Name pool_by_gathering(Pool kind, Name x, const PoolWindows& windows);
};

/// The name of the graph's input with this position.
Name input_name(size_t position);

/// These write one layer, and give the real numbers of its output.
Name write_layer(Writer& writer, const Layer& layer);
Name write_float_op(Writer& writer, const Layer& layer);

}  // namespace stepgrad::quant::onnx
