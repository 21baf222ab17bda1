#pragma once

#include <stepgrad/quant/integer/program.hpp>

namespace stepgrad::quant::integer {

/// Finds a requantization's constants by position in memory: the element at `i` takes those at
/// `indices[i / repeat % indices.size()]`.
struct ConstantCycle {
  ConstantCycle(const Shape& constants, const Value& output);
  std::vector<int64_t> indices;
  int64_t repeat = 1;
};

/// A requantization, ready to run over stretches of an output.
class Requantizer {
 public:
  Requantizer(const Requantization& requantization, const Value& output);
  /// The memory that one takes, for constants of that shape.
  static double bytes_for(const Shape& constants, const Value& output);

  /// Writes elements `first` to `first + count` of `output`, which is the whole tensor's memory.
  void run(const int32_t* sums, int64_t first, int64_t count, void* output) const {
    run_as(first, sums, first, count, output);
  }
  /// The same with the constants of the elements from `position`.
  void run_as(int64_t position, const int32_t* sums, int64_t first, int64_t count,
              void* output) const;

 private:
  void prepare_estimate();

  std::vector<double> slope_, intercept_;
  std::vector<int32_t> low_, high_;
  int64_t period_, repeat_;
  int32_t zero_;
  bool to_bytes_, even_;

  // See RequantizeEstimate. These are empty where it would be in doubt too often.
  std::vector<float> rough_slope_, rough_intercept_;
  std::vector<uint8_t> lowest_, highest_;
  int32_t doubt_ = 0;
};

}  // namespace stepgrad::quant::integer
