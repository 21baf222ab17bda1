#pragma once

#include <cstdint>

namespace stepgrad {

/// Rows of class scores, and for each a target distribution q: `label_share` on its label and
/// `smoothing` on every class, both times the class's weight. A row's loss is -sum(q * log p).
template <class T>
struct ClassLossRows {
  const T* scores;
  const int64_t* labels;
  const T* weights;
  int64_t classes, ignore_index;
  T label_share, smoothing, total_weight;
  bool softmax;  ///< Whether p is the softmax of the scores, or they are log p.
  T* losses;     ///< One for each row.
  T* slopes;     ///< Each row's loss, differentiated by its scores.
};

template <class T>
struct ClassLossKernels {
  void (*rows)(const ClassLossRows<T>& job, int64_t begin, int64_t end);
};

}  // namespace stepgrad
