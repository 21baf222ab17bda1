#pragma once

#include <stepgrad/quant/prepare/options.hpp>
#include <stepgrad/quant/quantizers/learnable.hpp>
#include <stepgrad/quant/quantizers/observed.hpp>

// More values for `weight_quantizer` and `activation_quantizer` in the options of `prepare`.
namespace stepgrad::quant {

/// The usual grid for a target. `narrow` leaves out the lowest code of a weight. At 1 bit, what
/// has a sign gets the codes -1 and 1.
GridSpec spec_for(const Target& target, bool narrow = true);

/// With an observer of your choice: `observed_by<PercentileObserver>(99.9)`.
template <std::derived_from<Observer> Kind, class... Arguments>
QuantizerFactory observed_by(Arguments... arguments) {
  return [=](const Target& target) -> nn::Child<Quantizer> {
    return FakeQuantize(Kind(spec_for(target), arguments...));
  };
}

/// As `learned`, with a subclass of its quantizer.
template <std::derived_from<LearnableFakeQuantize> Kind>
nn::Child<Quantizer> learned_by(const Target& target) {
  const GridSpec spec = spec_for(target, false);
  return Kind(MseObserver(spec), {.channels = spec.granularity().slices(target.shape),
                                  .learn_zero_point = !target.non_negative});
}

/// For activations: follows the grid of least squared error for 100 batches, and then learns it.
/// Early in training, activations can grow faster than a learned scale may.
nn::Child<Quantizer> settling(const GridSpec& spec, bool learn_zero_point);

/// For weights: a scale for every `group_size` of them within an output channel.
QuantizerFactory per_group(int64_t group_size);

/// For activations: a grid for each tensor, or for each of its rows, as it arrives.
nn::Child<Quantizer> dynamic(const Target& target);
nn::Child<Quantizer> dynamic_per_row(const Target& target);

}  // namespace stepgrad::quant
