#pragma once

#include <stepgrad/nn.hpp>

namespace spoken_digits {

struct Recording {
  int64_t digit;
  std::vector<int16_t> samples;
};

/// The files DIGIT_SPEAKER_TAKE.wav in a folder whose take is in that range, in the order of their
/// names. There must be at least one.
std::vector<Recording> read_takes(const std::string& folder, int first_take, int last_take);

/// Waveforms, [count, 1, CLIP_SAMPLES], and digits.
stepgrad::nn::Batch to_clips(const std::vector<Recording>& recordings);

}  // namespace spoken_digits
