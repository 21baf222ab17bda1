#pragma once

#include <map>
#include <stepgrad/quant/convert/sums.hpp>

namespace stepgrad::quant {

/// Turns values of a recorded graph into values of an integer program, on demand, each once. The
/// graph may still be growing. Conversion asks for the output; evaluation asks at every quantizer.
/// Call it where interceptors and autograd are off.
class Lowering {
 public:
  explicit Lowering(const Graph& graph);

  /// The codes of a value that lies on a grid of at most 8 bits.
  std::optional<int> codes_of(int value);
  /// Codes for a model's output: its own, or else int32 ones on a fine grid.
  std::optional<int> output_codes_of(int value);
  /// The value as the float model has it, computed in float from the nearest codes.
  int floats_of(int value);
  /// The floats that `codes` stand for, laid out as `value` was.
  int dequantized(int codes, int value);

  /// Why the op that makes this value of the program runs in float.
  std::string why_float(int program_value) const;

  Builder builder;

 private:
  using TargetGrid = std::optional<integer::Value>;  // None for the fine grid.

  std::optional<int> find_codes(int value);
  std::optional<int> lower_quantizer(const Graph::Op& op);
  std::optional<int> round_to(const TargetGrid& grid, int value);
  std::optional<int> round_sums_to(const TargetGrid& grid, int value);
  std::optional<int> round_table_to(const TargetGrid& grid, int value);
  std::optional<Sums> start_sums(int value);
  /// The float64 result for each code of `root`, if `value` is a pointwise function of it alone.
  Tensor tabulate(int value, int& root, std::map<int, Tensor>& known);
  int lower_move(const Graph::Op& op, int input);
  int lower_max_pool(const Graph::Op& op, int input, const Tensor& reversed);

  // In lowering_floats.cpp, with `floats_of`, `dequantized` and `why_float`.
  /// That of a quantizer's op. A dynamic one has it only if its input is a constant.
  Grid recorded_grid(const Graph::Op& op) const;
  int add_float_layer(integer::Operation operation, std::vector<int> inputs, int value);

  const Graph& graph_;
  std::map<int, std::optional<int>> codes_;
  std::map<int, int> floats_;
  std::map<int, std::string> refusals_;
};

}  // namespace stepgrad::quant
