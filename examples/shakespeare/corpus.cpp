#include "shakespeare/corpus.hpp"

#include <fmt/format.h>

#include <fstream>
#include <set>

namespace shakespeare {

using namespace stepgrad;

Corpus::Corpus(const std::string& path, int64_t context) : context_(context) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Error(fmt::format("cannot open {}", path));
  const std::string text(std::istreambuf_iterator<char>(file), {});
  if (std::ssize(text) / 10 <= context) {
    throw ValueError(fmt::format("{} has {} bytes, expected a text of at least {}", path,
                                 text.size(), 10 * (context + 1)));
  }
  const std::set<char> distinct(text.begin(), text.end());
  alphabet.assign(distinct.begin(), distinct.end());
  std::vector<uint8_t> tokens;
  tokens.reserve(text.size());
  for (const char byte : text) tokens.push_back(static_cast<uint8_t>(alphabet.find(byte)));
  tokens_ = tensor(tokens);
  training_length_ = std::ssize(text) - std::ssize(text) / 10;
}

nn::Batch Corpus::windows(const Tensor& starts) const {
  const Tensor places = starts.unsqueeze(1) + arange(context_ + 1);
  const Tensor runs = index_select(tokens_, 0, places.flatten()).view(places.shape()).to(int64);
  return {runs.narrow(1, 0, context_).contiguous(), runs.narrow(1, 1, context_).contiguous()};
}

nn::Batch Corpus::random_batch(int64_t size, Generator& generator) const {
  return windows(randint(0, training_length_ - context_, {size}, int64, generator));
}

nn::Batch Corpus::validation() const {
  return windows(arange(training_length_, tokens_.numel() - context_, context_));
}

}  // namespace shakespeare
