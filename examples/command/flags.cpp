#include "command/flags.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/support/check.hpp>

namespace command {

using namespace stepgrad;

namespace {

template <class Number>
Number parse_as(const std::string& flag, const std::string& text, const char* kind) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  STEPGRAD_CHECK(error == std::errc() && end == text.data() + text.size(), ValueError,
                 "--{}: got {}, expected {}", flag, in_quotes(text), kind);
  return value;
}

struct Setter {
  const Flag& flag;
  const Words& words;

  const std::string& word() const {
    STEPGRAD_CHECK(words.size() == 1, ValueError, "--{}: got {} values, expected one", flag.name,
                   words.size());
    return words[0];
  }
  template <class Number>
  Number in_range(Number value) const {
    const auto real = static_cast<double>(value);
    STEPGRAD_CHECK(real >= flag.least, ValueError, "--{}: got {}, expected {} or more", flag.name,
                   value, flag.least);
    STEPGRAD_CHECK(real <= flag.most, ValueError, "--{}: got {}, expected at most {}", flag.name,
                   value, flag.most);
    return value;
  }
  const std::string& one_of(const Words& choices) const {
    STEPGRAD_CHECK(choices.empty() || std::count(choices.begin(), choices.end(), word()) > 0,
                   ValueError, "--{}: got {}, expected one of {}", flag.name, in_quotes(word()),
                   fmt::join(choices, ", "));
    return word();
  }

  void operator()(std::string* to) const { *to = one_of(flag.choices); }
  void operator()(bool* to) const { *to = one_of({"true", "false"}) == "true"; }
  void operator()(int64_t* to) const { *to = in_range(parse_integer(flag.name, word())); }
  void operator()(std::optional<int64_t>* to) const { (*this)(&to->emplace()); }
  void operator()(double* to) const {
    *to = in_range(parse_as<double>(flag.name, word(), "a number"));
  }
  void operator()(Words* to) const { *to = words; }
};

struct Getter {
  Words operator()(std::string* from) const { return from->empty() ? Words() : Words{*from}; }
  Words operator()(std::optional<int64_t>* from) const {
    return *from ? (*this)(&**from) : Words();
  }
  Words operator()(Words* from) const { return *from; }
  Words operator()(auto* from) const { return {fmt::format("{}", *from)}; }
};

}  // namespace

Flags::Flags(const std::string& group, std::initializer_list<Flag> flags) : vector(flags) {
  for (Flag& flag : *this) flag.group = group;
}

Flags Flags::operator+(const Flags& more) const {
  Flags all = *this;
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

void assign(const Given& given, const Flags& flags) {
  for (const Flag& flag : flags) {
    if (const auto found = given.find(flag.name); found != given.end())
      std::visit(Setter{flag, found->second}, flag.value);
  }
}

Words words_of(const Flag& flag) { return std::visit(Getter(), flag.value); }

int64_t parse_integer(const std::string& flag, const std::string& text) {
  return parse_as<int64_t>(flag, text, "a whole number");
}

Words split_words(const Words& words, char separator) {
  Words parts;
  for (const std::string& word : words) {
    for (size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
      end = word.find(separator, start);
      parts.push_back(word.substr(start, end - start));
    }
  }
  return parts;
}

}  // namespace command
