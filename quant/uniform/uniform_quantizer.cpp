#include <fnmatch.h>
#include <zlib.h>

#include <algorithm>
#include <ostream>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/ops/straight_through.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/float16.hpp>
#include <stepgrad/quant/prepare/prepare.hpp>
#include <stepgrad/quant/uniform/uniform_quantizer.hpp>

namespace stepgrad::quant {
namespace {

constexpr double mebibyte = 1 << 20;

bool matches(const std::string& pattern, const std::string& name) {
  const std::string bare = name.substr(name.rfind('.') + 1);
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
         fnmatch(pattern.c_str(), bare.c_str(), 0) == 0;
}

template <class Function>
auto naming_errors(const std::string& name, Function function) {
  try {
    return function();
  } catch (Error& error) {
    error.locate(name + " (UniformQuantizer)");
    throw;
  }
}

Tensor checked_half(const Tensor& values) {
  const Unobserved unobserved;
  Tensor half = round_to_float16(values);
  STEPGRAD_CHECK(equal(isfinite(half), isfinite(values)), ValueError,
                 "got a value beyond 65504, which half precision cannot hold; turn float16 off");
  return half;
}

}  // namespace

/// Stands in for one tensor. It is a module so that a clone of the model gets a copy.
struct UniformQuantizer::Swap : nn::Module {
  std::string name;
  std::optional<int> bits;  ///< None for half precision.
  bool in_training = false;
  std::vector<nn::Parameter> readers;
  uint64_t last_value = 0;

  void substitute(nn::Call& call) {
    const Tensor weight = *readers[0];
    if (weight.id() == last_value) return;  // A caller has swapped it.
    if (call.module.is_training() && !in_training) return;
    const Tensor value = straight_through(
        weight, naming_errors(name, [&] {
          return bits ? uniform_unquantize(uniform_quantize(weight, *bits)) : checked_half(weight);
        }));
    for (const nn::Parameter& reader : readers) call.substitute(reader, value);
    last_value = value.id();
  }
};

UniformQuantizer::UniformQuantizer(nn::Module& model, UniformOptions options)
    : children_(model.named_children()),
      options_(std::move(options)),
      bits_(checked_uniform_bits(options_.bits.to<double>())) {
  STEPGRAD_CHECK(options_.min_size >= 0, ValueError,
                 "UniformQuantizer: got min_size {}, expected 0 or more", options_.min_size);
  STEPGRAD_CHECK(!is_prepared(model), Error,
                 "UniformQuantizer: the model has quantizers already; call quant::unprepare first");
  for (const auto& [name, handle] : model.own_parameters())
    own_slots_.emplace_back(name, handle.slot());
  for (const auto& [name, handle] : model.own_buffers())
    own_slots_.emplace_back(name, handle.slot());
  choose_parameters(model);
  attach(model);
}

void UniformQuantizer::choose_parameters(const nn::Module& model) {
  std::set<uint64_t> seen;
  model.walk([&](const std::string& path, const nn::Module& module) {
    for (const auto& [name, parameter] : module.own_parameters()) {
      const Tensor& tensor = parameter.master();
      if (!tensor.defined()) continue;
      STEPGRAD_CHECK(tensor.dtype() == float32, TypeError,
                     "UniformQuantizer: {} is {}, expected float32; call to(float32) on the model",
                     nn::join_path(path, name), to_string(tensor.dtype()));
      const bool large = static_cast<double>(tensor.nbytes()) > options_.min_size * mebibyte;
      entries_.push_back(
          {nn::join_path(path, name), parameter, large, !seen.insert(tensor.id()).second});
    }
  });
  STEPGRAD_CHECK(!quantized_names().empty(), ValueError,
                 "UniformQuantizer: no parameter is larger than min_size = {} MiB; lower it",
                 options_.min_size);

  std::set<uint64_t> excluded;  // By tensor, so that any name of a tied one excludes it.
  for (const std::string& pattern : options_.exclude) {
    bool used = false;
    for (const Entry& entry : entries_) {
      if (!matches(pattern, entry.name)) continue;
      excluded.insert(entry.parameter.master().id());
      used = true;
    }
    STEPGRAD_CHECK(used, ValueError,
                   "UniformQuantizer: the pattern '{}' in exclude matches no parameter; they have "
                   "names like '{}'",
                   pattern, entries_[0].name);
  }
  for (Entry& entry : entries_)
    entry.quantized &= !excluded.contains(entry.parameter.master().id());
  STEPGRAD_CHECK(!quantized_names().empty(), ValueError,
                 "UniformQuantizer: exclude covers every parameter that is larger than min_size");
}

void UniformQuantizer::attach(nn::Module& model) {
  std::map<uint64_t, nn::Child<Swap>> swaps;
  for (const Entry& entry : entries_) {
    if (!entry.quantized && !options_.float16) continue;
    nn::Child<Swap>& swap = swaps[entry.parameter.master().id()];
    if (!swap) {
      swap = Swap();
      swap->name = entry.name;
      if (entry.quantized) swap->bits = bits_;
      swap->in_training = entry.quantized && options_.qat;
    }
    swap->readers.push_back(entry.parameter);
  }
  // Each module swaps all that is below it: it may be called by itself, and it may read the weight
  // of a child that it never calls.
  for (const auto& [path, module] : model.named_modules()) {
    std::vector<nn::Child<Swap>> below;
    for (const nn::Trainable& parameter : module->parameters()) {
      if (swaps.contains(parameter.id())) below.push_back(swaps.at(parameter.id()));
    }
    if (below.empty()) continue;
    hooks_.push_back(module->register_forward_pre_hook([below](nn::Call& call) {
      for (const nn::Child<Swap>& swap : below) swap->substitute(call);
    }));
  }
}

void UniformQuantizer::detach() {
  for (const nn::HookHandle& hook : hooks_) hook.remove();
  hooks_.clear();
}

std::vector<std::string> UniformQuantizer::quantized_names() const {
  std::vector<std::string> names;
  for (const Entry& entry : entries_) {
    if (entry.quantized && counts(entry)) names.push_back(entry.name);
  }
  return names;
}

double UniformQuantizer::model_size() const {
  int64_t bits = 0;
  for (const Entry& entry : entries_) {
    const int64_t count = entry.parameter.master().numel();
    if (counts(entry))
      bits += entry.quantized ? bits_ * count + 64 : (options_.float16 ? 16 : 32) * count;
  }
  return static_cast<double>(bits) / 8 / mebibyte;
}

double UniformQuantizer::packed_model_size() const {
  return static_cast<double>(get_quantized_state().bytes().size()) / mebibyte;
}

double UniformQuantizer::compressed_model_size(int compress_level) const {
  STEPGRAD_CHECK(compress_level >= -1 && compress_level <= 9, ValueError,
                 "compressed_model_size: got level {}, expected 0 to 9, or -1 for zlib's default",
                 compress_level);
  const std::string bytes = get_quantized_state(false).bytes();
  uLongf size = compressBound(bytes.size());
  std::vector<Bytef> compressed(size);
  const int status =
      compress2(compressed.data(), &size, reinterpret_cast<const Bytef*>(bytes.data()),
                bytes.size(), compress_level);
  STEPGRAD_CHECK(status == Z_OK, Error, "compressed_model_size: zlib says {}", zError(status));
  return static_cast<double>(size) / mebibyte;
}

void UniformQuantizer::list_model_state(nn::Archive& archive) const {
  for (const auto& [name, slot] : own_slots_) archive.tensor(name, slot->master, slot->load_rule);
  for (const auto& child : children_)
    archive.within(child.first, [&](nn::Archive& inner) { nn::list_state(*child.second, inner); });
}

QuantizedState UniformQuantizer::get_quantized_state(bool packed) const {
  QuantizedState state;
  nn::StateDict buffers = nn::Archive::save([this](nn::Archive& all) { list_model_state(all); });
  for (const Entry& entry : entries_) {
    const bool present = buffers.contains(entry.name);
    STEPGRAD_CHECK(present || entry.repeated, Error,
                   "get_quantized_state: the model no longer has {}; make the UniformQuantizer "
                   "after changing the model",
                   entry.name);
    buffers.erase(entry.name);
    if (!counts(entry)) continue;
    naming_errors(entry.name, [&] {
      const Tensor& values = entry.parameter.master();
      if (entry.quantized)
        return state.add_levels(entry.name, uniform_quantize(values, bits_), packed);
      if (options_.float16) return state.add_float16(entry.name, checked_half(values));
      state.add_exact(entry.name, values);
    });
  }
  for (const auto& [name, buffer] : buffers) state.add_exact(name, buffer);
  return state;
}

void UniformQuantizer::restore_quantized_state(const QuantizedState& state) const {
  nn::Archive::load(state.state_dict(), [this](nn::Archive& all) { list_model_state(all); });
}

std::string to_string(const UniformQuantizer& quantizer) {
  const UniformOptions& options = quantizer.options_;
  std::string text =
      fmt::format("UniformQuantizer(bits={}, min_size={}", quantizer.bits_, options.min_size);
  if (options.float16) text += ", float16=True";
  if (options.qat) text += ", qat=True";
  for (size_t i = 0; i < options.exclude.size(); ++i) {
    text += fmt::format("{}'{}'{}", i == 0 ? ", exclude=[" : ", ", options.exclude[i],
                        i + 1 == options.exclude.size() ? "]" : "");
  }
  return text + (options.detect_bound ? ")" : ", detect_bound=False)");
}

std::ostream& operator<<(std::ostream& stream, const UniformQuantizer& quantizer) {
  return stream << to_string(quantizer);
}

}  // namespace stepgrad::quant
