#include <algorithm>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/float16.hpp>
#include <stepgrad/quant/packing/pack.hpp>
#include <stepgrad/quant/uniform/quantized_state.hpp>

namespace stepgrad::quant {
namespace {

constexpr const char *kind_key = "stepgrad.kind", *kind = "uniform_state";
constexpr const char *version_key = "stepgrad.version", *version = "1";

Tensor unpack_levels(const Tensor& planes, const Tensor& sizes, int bits) {
  STEPGRAD_CHECK(planes.dim() == 2 && planes.size(0) == bits && sizes.numel() <= max_rank,
                 ValueError, "got planes of shape {} for {} bits and {} axes",
                 to_string(planes.shape()), bits, sizes.numel());
  const auto shape = sizes.to_vector<int64_t>();
  int64_t count = 1;
  for (const int64_t size : shape) {
    STEPGRAD_CHECK(size > 0 && size <= 8 * planes.nbytes() / count, ValueError,
                   "got a size of {}, which its planes cannot hold", size);
    count *= size;
  }
  return unpack(planes, count).reshape({shape.begin(), shape.end()});
}

Tensor restore_levels(const TensorMap& stored, const std::string& name, const Tensor& levels,
                      bool packed) {
  const auto range = stored.at("range/" + name).to_vector();
  STEPGRAD_CHECK(range.size() == 2, ValueError, "got a range of {} numbers, expected 2",
                 range.size());
  const int bits = checked_uniform_bits(stored.at("bits/" + name).item());
  return uniform_unquantize(
      {packed ? unpack_levels(levels, stored.at("shape/" + name), bits) : levels, range[0],
       range[1], bits});
}

}  // namespace

QuantizedState::QuantizedState() : file_{{}, {{kind_key, kind}, {version_key, version}}} {}

QuantizedState QuantizedState::load(const std::string& path) {
  QuantizedState state;
  state.file_ = load_safetensors(path, {.require_checksum = true});
  Metadata& metadata = state.file_.metadata;
  STEPGRAD_CHECK(metadata[kind_key] == kind && metadata[version_key] == version, FileError,
                 "cannot load '{}': it is a '{:.40}' of version '{:.40}', expected a '{}' of "
                 "version '{}', as QuantizedState::save writes",
                 path, metadata[kind_key], metadata[version_key], kind, version);
  return state;
}

void QuantizedState::save(const std::string& path) const {
  save_safetensors(path, file_, {.checksum = true});
}

std::string QuantizedState::bytes() const { return encode_safetensors(file_, {.checksum = true}); }

void QuantizedState::add_levels(const std::string& name, const UniformLevels& quantized,
                                bool packed) {
  const Unobserved unobserved;
  const Shape& shape = quantized.levels.shape();
  if (packed) {
    file_.tensors.set("planes/" + name, pack(quantized.levels, quantized.bits));
    file_.tensors.set("shape/" + name, tensor(std::vector(shape.begin(), shape.end())));
  } else {
    file_.tensors.set("levels/" + name, quantized.levels);
  }
  file_.tensors.set("range/" + name, tensor({quantized.min, quantized.max}));
  file_.tensors.set("bits/" + name, scalar_tensor(quantized.bits, uint8));
}

void QuantizedState::add_float16(const std::string& name, const Tensor& values) {
  file_.tensors.set("float16/" + name, to_float16_bits(values));
}

void QuantizedState::add_exact(const std::string& name, const Tensor& values) {
  const Unobserved unobserved;
  file_.tensors.set("exact/" + name, values.clone());
}

nn::StateDict QuantizedState::state_dict() const {
  const Unobserved unobserved;
  nn::StateDict state;
  for (const auto& [key, stored] : file_.tensors) {
    const std::string form = key.substr(0, key.find('/'));
    const std::string name = key.substr(std::min(form.size() + 1, key.size()));
    try {
      if (form == "exact") state.set(name, stored);
      if (form == "float16") state.set(name, from_float16_bits(stored));
      if (form == "planes" || form == "levels")
        state.set(name, restore_levels(file_.tensors, name, stored, form == "planes"));
    } catch (Error& error) {
      error.locate(fmt::format("the quantized state is damaged at '{:.200}'", key));
      throw;
    }
  }
  return state;
}

void restore_quantized_state(nn::Module& model, const QuantizedState& state) {
  nn::load_state_dict(model, state.state_dict());
}

}  // namespace stepgrad::quant
