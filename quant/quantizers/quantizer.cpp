#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/quantizers/quantizer.hpp>

namespace stepgrad::quant {

Quantizer::Quantizer(const GridSpec& spec)
    : spec_(spec),
      observer_enabled_(register_buffer("observer_enabled", ones({1}, uint8))),
      fake_quant_enabled_(register_buffer("fake_quant_enabled", ones({1}, uint8))) {
  const CodeRange range = spec.range();
  register_buffer("bits", scalar_tensor(range.bits()), nn::LoadRule::same_value);
  register_buffer("quant_range", tensor({range.min, range.max}), nn::LoadRule::same_value);
}

Tensor Quantizer::forward(const Tensor& x) {
  if (is_training() && observer_enabled()) {
    const Unobserved unobserved;
    adapt(x);
  }
  if (!fake_quant_enabled() || x.numel() == 0) return x;
  Tensor result = apply(x);
  last_result_ = result.id();
  return result;
}

int64_t Quantizer::stored_bits(const Shape& shape) const {
  const int64_t per_slice = spec_.scheme == Scheme::symmetric ? 32 : 64;
  return spec_.range().bits() * shape.numel() + per_slice * spec_.granularity().slices(shape);
}

Tensor Quantizer::apply(const Tensor& x) { return fake_quantize(x, grid(), {.refuse_nan = true}); }

void Quantizer::require_data(bool has_data) {
  STEPGRAD_CHECK(
      has_data, Error,
      "the quantizer has seen no data, so it has no grid; train the model, calibrate it, "
      "or load a state first");
}

nn::Named<Quantizer*> named_quantizers(nn::Module& model) {
  nn::Named<Quantizer*> found;
  for (const auto& [path, module] : model.named_modules()) {
    if (auto* quantizer = dynamic_cast<Quantizer*>(module)) found.emplace_back(path, quantizer);
  }
  return found;
}

void enable_observers(nn::Module& model, bool enabled) {
  for (const auto& [path, quantizer] : named_quantizers(model)) quantizer->enable_observer(enabled);
}

void enable_fake_quant(nn::Module& model, bool enabled) {
  for (const auto& [path, quantizer] : named_quantizers(model))
    quantizer->enable_fake_quant(enabled);
}

}  // namespace stepgrad::quant
