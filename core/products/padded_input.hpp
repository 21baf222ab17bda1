#pragma once

#include <stepgrad/core/products/geometry.hpp>
#include <stepgrad/core/tensor/allocator.hpp>

namespace stepgrad {

/// A convolution's input as its plan expects it: channels-last, with real zeros around it.
template <class T>
class PaddedInput {
 public:
  /// From channels-last floats of that shape, which must outlive this.
  PaddedInput(const ConvPlan& plan, const Shape& shape, const T* values);
  /// From channels-last bytes of that shape. uint8 keeps them; int16 and float hold `byte - zero`.
  PaddedInput(const ConvPlan& plan, const Shape& shape, const uint8_t* bytes, int32_t zero);

  const T* data() const { return data_; }

 private:
  template <class CopyRun>
  void pad(const ConvPlan& plan, const Shape& shape, T padding, CopyRun copy_run);

  Block memory_;
  const T* data_ = nullptr;
};

}  // namespace stepgrad
