#include "spoken_digits/recognizer.hpp"

#include <numbers>

#include "spoken_digits/clip.h"

namespace spoken_digits {
namespace {

using namespace stepgrad;

constexpr int64_t bands = 32, taps = 64, width = 64;

/// A strided convolution that starts as band-pass filters, evenly spaced on the mel scale from 150
/// to 3,800 Hz: cosines under a Hann window.
nn::Conv1d filter_bank() {
  constexpr double turn = 2 * std::numbers::pi;
  const Tensor hertz = 700 * (exp(linspace(0.194, 1.861, bands)) - 1).view({bands, 1, 1});
  const Tensor offsets = arange(taps, float32) - (taps - 1) / 2.0;
  const Tensor window = 0.5 + 0.5 * cos(offsets * (turn / taps));
  nn::Conv1d bank(1, bands, taps, {.stride = 16, .padding = 24, .bias = false});
  const NoGrad no_grad;
  bank.weight->copy_(window * cos(hertz * offsets * (turn / int{CLIP_SAMPLE_RATE})));
  return bank;
}

nn::Sequential block(int64_t in) {
  return nn::sequential(nn::Conv1d(in, width, 5, {.padding = 2, .bias = false}),
                        nn::BatchNorm1d(width), nn::ReLU(), nn::MaxPool1d(2));
}

}  // namespace

Recognizer::Recognizer()
    : filters(register_module("filters", nn::sequential(filter_bank(), nn::BatchNorm1d(bands),
                                                        nn::ReLU(), nn::MaxPool1d(8)))),
      blocks(register_module("blocks", nn::sequential(block(bands), block(width), block(width)))),
      head(register_module("head", nn::Linear(width, 10))) {}

Tensor Recognizer::forward(const Tensor& waveform) {
  // Each band's envelope, every 16 ms. In the integer model its logarithm is one lookup table.
  const Tensor spectrogram = log1p(20 * filters(waveform));
  return head(blocks(spectrogram).mean({2}));
}

}  // namespace spoken_digits
