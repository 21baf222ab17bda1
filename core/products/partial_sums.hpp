#pragma once

#include <algorithm>
#include <stepgrad/core/products/offsets.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/allocator.hpp>

namespace stepgrad {

/// Adds `count` dense stacks of matrices to `total`, whose columns are next to each other. They are
/// added in order, so the total does not depend on which thread made which.
template <class T>
void add_parts(const Matrices<T>& total, const T* parts, int64_t count) {
  if (count == 0) return;
  const int64_t rows = total.rows.count(), columns = total.columns.count();
  const int64_t size = total.batches.count() * rows * columns;
  parallel_for(size, count + 1, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin / columns; row * columns < end; ++row) {
      const int64_t first = std::max<int64_t>(begin - row * columns, 0);
      const int64_t last = std::min(end - row * columns, columns);
      T* __restrict sum = total.data + total.batches[row / rows] + total.rows[row % rows];
      for (int64_t part = 0; part < count; ++part) {
        const T* __restrict values = parts + part * size + row * columns;
        for (int64_t j = first; j < last; ++j) sum[j] += values[j];
      }
    }
  });
}

/// Room for the parts of a dense sum that threads share.
template <class T>
class PartialSums {
 public:
  /// The first part is made in the place of the total.
  PartialSums(T* total, int64_t size, int64_t parts)
      : total_(total),
        size_(size),
        parts_(parts),
        others_((parts - 1) * size * int64_t{sizeof(T)}) {}

  T* part(int64_t index) const {
    return index == 0 ? total_ : others_.get<T>() + (index - 1) * size_;
  }

  void add_up() const { add_parts<T>({total_, {}, {size_, 1}}, others_.get<T>(), parts_ - 1); }

 private:
  T* total_;
  int64_t size_, parts_;
  Block others_;
};

}  // namespace stepgrad
