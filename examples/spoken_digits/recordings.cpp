#include "spoken_digits/recordings.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <set>
#include <sndfile.hh>

#include "spoken_digits/clip.h"

namespace spoken_digits {
namespace {

using namespace stepgrad;

constexpr int64_t longest_seconds = 10;

std::vector<int16_t> read_samples(const std::string& path) {
  SndfileHandle file(path);
  if (file.error() != 0) throw Error(fmt::format("cannot read {}: {}", path, file.strError()));
  const int rate = file.samplerate();
  if (file.channels() != 1 || rate != CLIP_SAMPLE_RATE || file.frames() < 1 ||
      file.frames() > longest_seconds * rate) {
    throw ValueError(fmt::format(
        "{} has {} samples in {} channel(s) at {} Hz, expected up to {} s of one channel at {} Hz",
        path, file.frames(), file.channels(), rate, longest_seconds, int{CLIP_SAMPLE_RATE}));
  }
  file.command(SFC_SET_SCALE_FLOAT_INT_READ, nullptr, SF_TRUE);  // Else float files read as 0.
  std::vector<int16_t> samples(file.frames());
  if (file.read(samples.data(), file.frames()) != file.frames())
    throw Error(fmt::format("cannot read {}: it is cut short", path));
  return samples;
}

int take_of(const std::filesystem::path& path) {
  const std::string name = path.stem().string(), take = name.substr(name.rfind('_') + 1);
  if (name.find_first_not_of("0123456789") != 1 || name[1] != '_' || take.empty() ||
      take.size() > 9 || take.find_first_not_of("0123456789") != std::string::npos) {
    throw ValueError(
        fmt::format("got {}, expected a name such as 7_jackson_32.wav", path.string()));
  }
  return std::stoi(take);
}

}  // namespace

std::vector<Recording> read_takes(const std::string& folder, int first_take, int last_take) {
  std::set<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const bool hidden = entry.path().filename().string().starts_with('.');
    if (entry.path().extension() == ".wav" && !hidden) paths.insert(entry.path());
  }
  std::vector<Recording> recordings;
  for (const std::filesystem::path& path : paths) {
    if (const int take = take_of(path); take >= first_take && take <= last_take)
      recordings.push_back({path.stem().string()[0] - '0', read_samples(path.string())});
  }
  if (recordings.empty()) {
    throw ValueError(
        fmt::format("{} has no file DIGIT_SPEAKER_{}.wav; pass the folder 'recordings' of "
                    "github.com/Jakobovski/free-spoken-digit-dataset",
                    folder, first_take));
  }
  return recordings;
}

nn::Batch to_clips(const std::vector<Recording>& recordings) {
  const Tensor clips = empty({std::ssize(recordings), 1, CLIP_SAMPLES}, int16);
  auto* clip = clips.mutable_data<int16_t>();
  std::vector<int64_t> digits;
  for (const auto& [digit, samples] : recordings) {
    make_clip(samples.data(), static_cast<int32_t>(samples.size()), clip);
    clip += CLIP_SAMPLES;
    digits.push_back(digit);
  }
  return {nn::pcm_to_float(clips), tensor(digits)};
}

}  // namespace spoken_digits
