#pragma once

#include <stepgrad/core/products/geometry.hpp>
#include <stepgrad/core/tensor/allocator.hpp>
#include <stepgrad/core/tensor/codes.hpp>

namespace stepgrad {

/// A convolution's input as its plan expects it: channels-last, with real zeros around it.
template <class T>
class PaddedInput {
 public:
  /// Floats. Those of a coded tensor are made here and not kept with it.
  PaddedInput(const ConvPlan& plan, const Tensor& x) requires std::is_floating_point_v<T>;
  /// From channels-last bytes of that shape. uint8 keeps them; int16 and float hold `byte - zero`,
  /// float times `scale`.
  PaddedInput(const ConvPlan& plan, const Shape& shape, const uint8_t* bytes, int32_t zero,
              float scale = 1);

  const T* data() const { return data_; }

 private:
  template <class CopyRun>
  void pad(const ConvPlan& plan, const Shape& shape, T padding, CopyRun copy_run);

  Tensor source_;
  Block memory_;
  const T* data_ = nullptr;
};

}  // namespace stepgrad
