#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/quantizers/observed.hpp>

namespace stepgrad::quant {

FakeQuantize::FakeQuantize(const nn::Child<Observer>& observer)
    : Quantizer(observer->spec()),
      observer(register_module("observer", observer)),
      scale(register_buffer("scale", empty({0}), nn::LoadRule::any_shape)),
      zero_point(register_buffer("zero_point", empty({0}), nn::LoadRule::any_shape)) {}

Grid FakeQuantize::grid() const {
  require_data(scale->numel() > 0);
  return spec().grid(scale, zero_point);
}

void FakeQuantize::begin_calibration() {
  observer->reset();
  enable_observer();
}

void FakeQuantize::adapt(const Tensor& x) {
  observer->observe(x);
  if (!observer->has_data()) return;
  const Grid proposed = observer->calculate_qparams();
  scale.set(proposed.scale);
  zero_point.set(proposed.zero_point);
}

Tensor FakeQuantize::apply(const Tensor& x) {
  // The weights have moved since they were last observed, and evaluation may change no state. An
  // observer without memory needs none: this is the grid that it would give.
  if (!is_training() && observer_enabled() && observer->is_memoryless()) {
    return fake_quantize(x, grid_for_tensor(spec(), x));
  }
  return Quantizer::apply(x);
}

}  // namespace stepgrad::quant
