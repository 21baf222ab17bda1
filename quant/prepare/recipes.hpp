#pragma once

#include <stepgrad/quant/prepare/options.hpp>
#include <stepgrad/quant/quantizers/observed.hpp>

// More values for `weight_quantizer` and `activation_quantizer` in the options of `prepare`.
namespace stepgrad::quant {

/// The usual grid for a target. `narrow` leaves out the lowest code of a weight.
GridSpec spec_for(const Target& target, bool narrow = true);

/// With an observer of your choice: `observed_by<PercentileObserver>(99.9)`.
template <std::derived_from<Observer> Kind, class... Arguments>
QuantizerFactory observed_by(Arguments... arguments) {
  return [=](const Target& target) -> nn::Child<Quantizer> {
    return FakeQuantize(Kind(spec_for(target), arguments...));
  };
}

/// For weights: a scale for every `group_size` of them within an output channel.
QuantizerFactory per_group(int64_t group_size);

/// For activations: a grid for each tensor, or for each of its rows, as it arrives.
nn::Child<Quantizer> dynamic(const Target& target);
nn::Child<Quantizer> dynamic_per_row(const Target& target);

}  // namespace stepgrad::quant
