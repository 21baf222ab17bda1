#pragma once

#include <stepgrad/core/tensor/shape.hpp>
#include <vector>

namespace stepgrad {

/// Where the rows, or the columns, of a matrix lie in memory: a nest of loops, slowest first, each
/// with a count and a stride. A convolution's pixels are such a nest, and so are its taps, so it is
/// a matrix product that needs no copy of its patches.
class Offsets {
 public:
  Offsets() = default;
  Offsets(int64_t count, int64_t stride) { then(count, stride); }

  /// Adds a loop inside the others. It merges with the last one if that simply continues it.
  Offsets& then(int64_t count, int64_t stride);

  /// Only the first `count` entries.
  Offsets first(int64_t count) const;

  int64_t count() const { return count_; }
  /// The distance from each entry to the next, if there is one such distance; else 0.
  int64_t spacing() const { return counts_.size() == 1 ? strides_[0] : 0; }
  /// How many entries in a row, from the first, are next to each other in memory.
  int64_t run() const { return !counts_.empty() && strides_.back() == 1 ? counts_.back() : 1; }
  /// The offsets of the first entries of those runs.
  Offsets run_starts() const;

  int64_t operator[](int64_t index) const;
  /// Writes the offsets of `length` entries, from entry `first`.
  void list(int64_t first, int64_t length, int64_t* offsets) const;
  std::vector<int64_t> all() const;

 private:
  Shape counts_, strides_;
  int64_t count_ = 1;
};

/// A stack of matrices. Element (b, i, j) is `data[batches[b] + rows[i] + columns[j]]`.
template <class T>
struct Matrices {
  T* data;
  Offsets rows, columns;
  Offsets batches{};

  Matrices transposed() const { return {data, columns, rows, batches}; }
};

}  // namespace stepgrad
