#include "command/quantization.hpp"

#include <stepgrad/core/support/check.hpp>

namespace command {

using namespace stepgrad;

namespace {

const nn::Named<quant::QuantizerFactory>& observers() {
  static const nn::Named<quant::QuantizerFactory> all{
      {"minmax", quant::observed_by<quant::MinMaxObserver>()},
      {"average", quant::observed},
      {"mse", quant::observed_by<quant::MseObserver>()},
      {"percentile", quant::observed_by<quant::PercentileObserver>()},
      {"histogram", quant::observed_by<quant::HistogramObserver>()},
      {"dynamic", quant::dynamic},
      {"dynamic-per-row", quant::dynamic_per_row}};
  return all;
}

template <class T>
Words names_of(const nn::Named<T>& entries) {
  Words names;
  for (const auto& entry : entries) names.push_back(entry.first);
  return names;
}

quant::PrepareOptions prepare_options(const QuantizationFlags& flags) {
  quant::PrepareOptions options = quant::options_for_method(
      flags.method, static_cast<int>(flags.weight_bits), static_cast<int>(flags.activation_bits));
  if (flags.input_bits) options.input_bits = static_cast<int>(*flags.input_bits);
  if (flags.group_size) options.weight_quantizer = quant::per_group(*flags.group_size);
  for (const auto& [name, recipe] : observers()) {
    if (name == flags.observer) options.activation_quantizer = recipe;
  }
  for (const std::string& entry : split_words(flags.layer_bits)) {
    const size_t equals = entry.rfind('=');
    STEPGRAD_CHECK(equals != std::string::npos, ValueError,
                   "--layer-bits: got {}, expected PATTERN=WIDTHS, such as 0=8 or '2.*=w8a4'",
                   in_quotes(entry));
    const Widths widths = parse_widths("layer-bits", entry.substr(equals + 1));
    options.overrides.push_back({entry.substr(0, equals), widths.weights, widths.activations});
  }
  return options;
}

}  // namespace

nn::Named<std::string> described_methods() {
  nn::Named<std::string> all;
  for (const quant::Method& method : quant::methods())
    all.emplace_back(method.name, method.description);
  all.emplace_back(uniform_method,
                   "a small file, run in float: levels from each tensor's extremes");
  return all;
}

Words method_choices() { return names_of(described_methods()); }

Words observer_choices() { return names_of(observers()); }

Widths parse_widths(const std::string& flag, const std::string& text) {
  const auto width = [&](const std::string& digits) {
    const bool valid = !digits.empty() && digits.size() <= 2 &&
                       digits.find_first_not_of("0123456789") == std::string::npos;
    const int bits = valid ? std::stoi(digits) : 0;
    STEPGRAD_CHECK((bits >= 1 && bits <= 16) || bits == quant::unquantized, ValueError,
                   "--{}: got {}, expected widths from 1 to 16 or 32, such as 4 or w4a8", flag,
                   in_quotes(text));
    return bits;
  };
  const std::string name = lower_case(text);
  if (name.starts_with('a')) return {{}, width(name.substr(1))};
  if (!name.starts_with('w')) return {width(name), width(name)};
  const size_t a = name.find('a');
  if (a == std::string::npos) return {width(name.substr(1)), {}};
  return {width(name.substr(1, a - 1)), width(name.substr(a + 1))};
}

Quantization::Quantization(nn::Module& model, const QuantizationFlags& flags,
                           const std::vector<Tensor>& batches, Start start, int64_t reserved_bytes)
    : model_(model) {
  // Factors that fold into the weights leave a state that any later run can start from.
  if (flags.equalize) quant::equalize(model, batches, {.fold_only = true});
  if (flags.is_float()) return;
  if (flags.method == uniform_method) {
    constexpr double kibibyte = 1.0 / 1024;
    uniform_.emplace(
        model, quant::UniformOptions{.bits = flags.weight_bits, .min_size = kibibyte, .qat = true});
    return;
  }
  if (flags.max_bytes) {
    const auto file_size = [reserved_bytes](nn::Module& candidate) {
      return quant::convert(candidate, {.allow_float = true}).file_size() + reserved_bytes;
    };
    quant::prepare_within(model, *flags.max_bytes, batches,
                          {.prepare = prepare_options(flags), .size = file_size});
  } else {
    quant::prepare(model, batches[0], prepare_options(flags));
  }
  if (start != Start::trained) return;
  if (flags.adaround) {
    quant::adaround(model, batches);
  } else {
    quant::calibrate(model, batches);
  }
}

std::optional<quant::IntegerModel> Quantization::converted(const Words& labels) const {
  if (!quant::is_prepared(model_)) return {};
  return quant::convert(model_, {.allow_float = true, .labels = labels});
}

void Quantization::save(const std::string& path, const Words& labels) const {
  if (uniform_) return uniform_->get_quantized_state().save(path);
  if (const auto integer = converted(labels)) return integer->save(path);
  nn::save(model_, path);
}

}  // namespace command
