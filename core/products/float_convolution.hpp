#pragma once

#include <stepgrad/core/products/depthwise.hpp>
#include <stepgrad/core/tensor/codes.hpp>

// The float products under Linear and every convolution, unseen by autograd.
namespace stepgrad {

/// The result is channels-last. `bias` may be undefined.
Tensor float_convolution(const ConvGeometry& geometry, const Tensor& x, const Tensor& weight,
                         const Tensor& bias = {});

/// A convolution by its plan's products, for as many examples as the geometry has, or fewer.
template <class T>
class DirectConvolution {
 public:
  DirectConvolution(const ConvGeometry& geometry, const Tensor& weight);

  const ConvPlan& plan() const { return plan_; }
  void run(const T* padded_input, int64_t examples, const T* bias, T* output) const;

 private:
  std::optional<Codes> codes_;  ///< Set if the products can read the weights' bytes.
  Tensor weight_;               ///< Those bytes, or floats.
  ConvPlan plan_;
  std::vector<DepthwiseProduct> depthwise_;
};

}  // namespace stepgrad
