// libFuzzer's entry points. It passes over flags with two dashes, so these are ours:
// --list, --target=NAME, and --seeds=FOLDER, which gets the target's seeds before fuzzing starts.
#include <algorithm>
#include <cstring>
#include <fstream>
#include <iostream>
#include <optional>
#include <random>
#include <stepgrad/core/support/error.hpp>

#include "fuzz/target.hpp"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

stepgrad::fuzz::Target chosen{};

/// Changes a number in the text before the first zero byte, in one place or wherever it stands: a
/// size in a graph often has to agree with others. Changes to single bytes seldom manage that.
std::string with_other_number(const std::string& input, std::minstd_rand& random) {
  const std::string_view text = input.c_str();
  std::vector<std::string_view> numbers;
  for (size_t at = 0; (at = text.find_first_of("0123456789", at)) != std::string_view::npos;) {
    numbers.push_back(text.substr(at, text.find_first_not_of("0123456789", at) - at));
    at += numbers.back().size();
  }
  if (numbers.empty()) return input;
  const std::string_view old = numbers[random() % numbers.size()];
  const uint64_t value = std::strtoull(old.data(), nullptr, 10);
  const uint64_t other = std::strtoull(numbers[random() % numbers.size()].data(), nullptr, 10);
  const uint64_t power = uint64_t{1} << random() % (random() % 2 == 0 ? 33 : 64);
  const uint64_t choices[] = {0,      1,     value - 1, value + 1, 2 * value,
                              -value, other, power,     power - 1};
  const std::string fresh =
      std::to_string(static_cast<int64_t>(choices[random() % std::size(choices)]));

  const bool everywhere = random() % 4 == 0;
  std::string result;
  const char* copied = input.data();
  for (const std::string_view number : numbers) {
    if (everywhere ? number != old : number.data() != old.data()) continue;
    result.append(copied, number.data()).append(fresh);
    copied = number.data() + number.size();
  }
  return result.append(copied, input.data() + input.size());
}

/// Writes an extreme float32 or integer over four of the bytes after the first zero byte.
std::string with_extreme_word(std::string input, std::minstd_rand& random) {
  constexpr uint32_t words[] = {0,          1,          256,        0x7fffffff, 0x80000000,
                                0xffffffff, 0x7f800000, 0x7f7fffff, 0xbf800000, 0x4f000000};
  const size_t start = std::strlen(input.c_str()) + 1;
  if (start + 4 > input.size()) return input;
  const size_t offset = random() % (input.size() - start - 3);
  const size_t at = start + (random() % 2 == 0 ? offset / 4 * 4 : offset);
  std::memcpy(&input[at], &words[random() % std::size(words)], 4);
  return input;
}

/// Seeds that the reader refuses would leave the fuzzer at its first check, finding nothing.
void write_seeds(const std::string& folder) {
  int count = 0, refused = 0;
  for (const std::string& seed : chosen.seeds()) {
    std::ofstream(folder + "/seed-" + std::to_string(count++)) << seed;
    try {
      chosen.run(seed);
    } catch (const stepgrad::Error&) {
      ++refused;
    }
  }
  std::cerr << refused << " of " << count << " seeds end in an error\n";
  if (4 * refused >= 3 * count) std::exit(1);  // Some load, and are then refused as datasets.
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  using namespace stepgrad::fuzz;
  const auto flag = [&](std::string_view start) -> std::optional<std::string> {
    for (int i = 1; i < *argc; ++i) {
      if (std::string_view((*argv)[i]).starts_with(start)) return (*argv)[i] + start.size();
    }
    return {};
  };
  for (const std::vector<Target>& targets : {data_targets(), model_targets()}) {
    for (const Target& target : targets) {
      if (flag("--list")) std::cout << target.name << '\n';
      if (flag("--target=") != target.name) continue;
      chosen = target;
      const std::optional<std::string> folder = flag("--seeds=");
      if (folder) write_seeds(*folder);
      return 0;
    }
  }
  if (!flag("--list")) std::cerr << "expected --target=NAME, with a name that --list shows\n";
  std::exit(flag("--list") ? 0 : 2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  chosen.run({data, data + size});
  return 0;
} catch (const stepgrad::Error&) {
  return chosen.drops_refused ? -1 : 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::minstd_rand random(seed);
  if (random() % 3 != 0) {
    const std::string input(data, data + size);
    const std::string changed =
        random() % 2 == 0 ? with_other_number(input, random) : with_extreme_word(input, random);
    if (changed != input && changed.size() <= max_size)
      return std::copy(changed.begin(), changed.end(), data) - data;
  }
  return LLVMFuzzerMutate(data, size, max_size);
}
