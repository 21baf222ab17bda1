#pragma once

#include <cstdint>

namespace stepgrad {

// One parameter's update. Each element is read and written once.

template <class T>
struct SgdUpdate {
  T* value;
  const T* grad;
  T* velocity;  ///< Null without momentum.
  T lr, weight_decay, momentum, grad_share;
  bool nesterov;
};

template <class T>
struct AdamUpdate {
  T* value;
  const T* grad;
  T *mean, *square;  ///< Moving averages of the gradient and of its square.
  T* max_square;     ///< Null without AMSGrad.
  T l2;              ///< Adam's weight decay, which joins the gradient.
  T shrink;          ///< AdamW's, which scales the value.
  T mean_rate, square_rate, square_keep;
  T step_size, root_correction, eps;
};

template <class T>
struct UpdateKernels {
  void (*sgd)(const SgdUpdate<T>& update, int64_t begin, int64_t end);
  void (*adam)(const AdamUpdate<T>& update, int64_t begin, int64_t end);
};

}  // namespace stepgrad
