#pragma once

#include <stepgrad/nn.hpp>

namespace spoken_digits {

/// Waveforms, [batch, 1, samples], to a score for each digit.
struct Recognizer : stepgrad::nn::Module {
  Recognizer();
  stepgrad::Tensor forward(const stepgrad::Tensor& waveform) override;

  stepgrad::nn::Child<stepgrad::nn::Module> filters, blocks, head;
};

}  // namespace spoken_digits
