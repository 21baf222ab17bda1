#include <fnmatch.h>

#include <algorithm>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/prepare/settings.hpp>

namespace stepgrad::quant {
namespace {

void check_width(const char* option, std::optional<int> bits) {
  STEPGRAD_CHECK(!bits || *bits == unquantized || (*bits >= 1 && *bits <= 16), ValueError,
                 "prepare: got {} {}, expected 1 to 16, or quant::unquantized", option, *bits);
}

bool matches(const std::string& pattern, const std::string& path) {
  return fnmatch(pattern.c_str(), path.c_str(), 0) == 0;
}

}  // namespace

Settings::Settings(const PrepareOptions& options)
    : options_(options), used_(options.overrides.size()) {
  check_width("weight_bits", options.weight_bits);
  check_width("activation_bits", options.activation_bits);
  check_width("input_bits", options.input_bits);
  STEPGRAD_CHECK(options.weight_quantizer && options.activation_quantizer, ValueError,
                 "prepare: weight_quantizer and activation_quantizer must not be empty");
  for (const Override& override : options.overrides) {
    check_width("weight_bits", override.weight_bits);
    check_width("activation_bits", override.activation_bits);
  }
}

Settings::Choice Settings::choose(const std::vector<std::string>& users, const std::string& path,
                                  const Choice& base, std::optional<int> Override::*bits,
                                  QuantizerFactory Override::*factory) {
  Choice widest{0, nullptr};
  for (const std::string& user : users) {
    Choice choice = base;
    for (size_t i = 0; i < used_.size(); ++i) {
      const Override& override = options_.overrides[i];
      const std::string& pattern = override.pattern;
      const bool selected =
          matches(pattern, user) || matches(pattern + ".*", user) || pattern == path;
      if (!selected || (!(override.*bits) && !(override.*factory))) continue;
      used_[i] = true;
      choice = {(override.*bits).value_or(choice.bits),
                override.*factory ? override.*factory : choice.factory};
    }
    if (choice.bits > widest.bits) widest = choice;
  }
  return widest;
}

Settings::Choice Settings::for_weight(const std::vector<std::string>& users,
                                      const std::string& path) {
  return choose(users, path, {options_.weight_bits, options_.weight_quantizer},
                &Override::weight_bits, &Override::weight_quantizer);
}

Settings::Choice Settings::for_activation(const std::vector<std::string>& users,
                                          const std::string& path, bool is_input) {
  const int bits = options_.activation_bits;
  return choose(users, path,
                {is_input ? options_.input_bits.value_or(std::max(bits, 8)) : bits,
                 options_.activation_quantizer},
                &Override::activation_bits, &Override::activation_quantizer);
}

bool Settings::quantizes_activations() const {
  const auto quantizes = [](std::optional<int> bits) {
    return bits.value_or(unquantized) != unquantized;
  };
  return quantizes(options_.activation_bits) || quantizes(options_.input_bits) ||
         std::any_of(options_.overrides.begin(), options_.overrides.end(),
                     [&](const Override& override) { return quantizes(override.activation_bits); });
}

void Settings::check_all_used(const std::vector<std::string>& known_paths) const {
  const auto unused = std::find(used_.begin(), used_.end(), false);
  if (unused == used_.end()) return;
  std::string paths;
  for (const std::string& path : known_paths) paths += fmt::format(" '{}'", path);
  throw ValueError(fmt::format(
      "prepare: the pattern '{}' in overrides selects no layer with the weights or inputs that it "
      "sets; the layers with weights are{}",
      options_.overrides[unused - used_.begin()].pattern, paths));
}

}  // namespace stepgrad::quant
