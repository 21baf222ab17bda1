#include <bit>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/data/samples.hpp>

namespace stepgrad::nn {
namespace {

constexpr double pcm_half_range = 32767.5;

Tensor saturate(const Tensor& x, DType dtype) {
  return clamp(x, iinfo(dtype).min, iinfo(dtype).max).to(dtype);
}

/// Each dtype's max + 1 is a power of two, so scaling by their ratio is a shift.
Tensor rescale_integers(const Tensor& image, DType dtype) {
  const auto value_bits = [](DType d) {
    return std::popcount(static_cast<uint64_t>(iinfo(d).max));
  };
  const int shift = value_bits(dtype) - value_bits(image.dtype());
  const Tensor wide = empty_like(image, int64).copy_(image);
  auto* values = wide.mutable_data<int64_t>();
  for (int64_t i = 0, count = wide.numel(); i < count; ++i)
    values[i] = shift >= 0 ? values[i] << shift : values[i] >> -shift;
  return saturate(wide, dtype);
}

Tensor converted(const Tensor& image, DType dtype) {
  const DType from = image.dtype();
  STEPGRAD_CHECK(from != bool_ && dtype != bool_, TypeError,
                 "convert_image_dtype: got bool, expected integer or float pixels");
  if (from == dtype || (is_floating_point(from) && is_floating_point(dtype)))
    return image.to(dtype);
  if (is_floating_point(dtype)) return image.to(dtype) / static_cast<double>(iinfo(from).max);
  if (is_integer(from)) return rescale_integers(image, dtype);
  STEPGRAD_CHECK(element_size(dtype) < element_size(from), TypeError,
                 "convert_image_dtype: {} cannot tell all values of {} apart; choose a narrower "
                 "integer dtype",
                 to_string(from), to_string(dtype));
  return saturate(image * (static_cast<double>(iinfo(dtype).max) + 1 - 0.001), dtype);
}

}  // namespace

Tensor convert_image_dtype(const Tensor& image, DType dtype) {
  Op op("convert_image_dtype", {image}, {{"dtype", static_cast<int64_t>(dtype)}});
  return op.finish(converted(image, dtype));
}

Tensor pcm_to_float(const Tensor& samples, DType dtype) {
  Op op("pcm_to_float", {samples}, {{"dtype", static_cast<int64_t>(dtype)}});
  STEPGRAD_CHECK(samples.dtype() == int16 && is_floating_point(dtype), TypeError,
                 "pcm_to_float: asked to turn {} into {}, expected int16 into a float dtype",
                 to_string(samples.dtype()), to_string(dtype));
  return op.finish((samples.to(dtype) + 0.5) / pcm_half_range);
}

Tensor float_to_pcm(const Tensor& waveform) {
  Op op("float_to_pcm", {waveform});
  require_floating("float_to_pcm", waveform);
  return op.finish(saturate(round(waveform * pcm_half_range - 0.5), int16));
}

}  // namespace stepgrad::nn
