#include <algorithm>
#include <numeric>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/float16.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/packing/pack.hpp>
#include <stepgrad/quant/uniform/quantized_state.hpp>
#include <utility>

namespace stepgrad::quant {
namespace {

FileFormat quantized_state_format() { return {"quantized_state", 1}; }

/// The shape of a tensor whose elements take a bit or more each of `words`.
Shape stored_shape(const TensorMap& stored, const std::string& name, const Tensor& words) {
  const Tensor& sizes = stored.at("shape/" + name);
  STEPGRAD_CHECK(sizes.numel() <= max_rank, ValueError, "got {} axes", sizes.numel());
  const auto shape = sizes.to_vector<int64_t>();
  int64_t count = 1;
  for (const int64_t size : shape) {
    STEPGRAD_CHECK(size > 0 && size <= 8 * words.nbytes() / count, ValueError,
                   "got a size of {}, which its planes cannot hold", size);
    count *= size;
  }
  return {shape.begin(), shape.end()};
}

int stored_width(const TensorMap& stored, const std::string& name) {
  return checked_uniform_bits(stored.at("bits/" + name).item());
}

std::pair<float, float> stored_pair(const TensorMap& stored, const std::string& key) {
  const auto numbers = stored.at(key).to_vector();
  STEPGRAD_CHECK(numbers.size() == 2, ValueError, "got a {} of {} numbers, expected 2",
                 key.substr(0, key.find('/')), numbers.size());
  return {numbers[0], numbers[1]};
}

Tensor unpack_levels(const TensorMap& stored, const std::string& name, const Tensor& planes) {
  const int bits = stored_width(stored, name);
  STEPGRAD_CHECK(planes.dim() == 2 && planes.size(0) == bits, ValueError,
                 "got planes of shape {} for {} bits", to_string(planes.shape()), bits);
  const Shape shape = stored_shape(stored, name, planes);
  return unpack(planes, shape.numel()).reshape(shape);
}

Tensor restore_levels(const TensorMap& stored, const std::string& name, const Tensor& levels) {
  const auto [min, max] = stored_pair(stored, "range/" + name);
  return uniform_unquantize(UniformLevels{levels, min, max, stored_width(stored, name)});
}

Tensor restore_codes(const TensorMap& stored, const std::string& name, const Tensor& planes) {
  const auto [scale, zero_point] = stored_pair(stored, "grid/" + name);
  return dequantize(unpack_levels(stored, name, planes),
                    {tensor({scale}), tensor({zero_point}),
                     CodeRange::unsigned_bits(stored_width(stored, name))});
}

/// The width of each element of a tensor of this shape.
std::vector<int16_t> element_widths(const Tensor& bits, int64_t group_size, const Shape& shape) {
  return spread_groups(bits, group_size, shape).expand(shape).to_vector<int16_t>();
}

Tensor restore_stream(const TensorMap& stored, const std::string& name, const Tensor& words) {
  const auto [min, max] = stored_pair(stored, "range/" + name);
  const Shape shape = stored_shape(stored, name, words);
  const auto group_size = stored.at("group_size/" + name).item<int64_t>();
  STEPGRAD_CHECK(group_size > 0, ValueError, "got a group size of {}", group_size);
  const Tensor bits =
      unpack(stored.at("widths/" + name), (shape.numel() - 1) / group_size + 1).to(int64) +
      stored_width(stored, name);
  checked_uniform_bits(bits.max().item());
  std::vector<int16_t> levels = element_widths(bits, group_size, shape);
  const Tensor stream = unpack(words, std::accumulate(levels.begin(), levels.end(), int64_t{0}));
  const auto* next = stream.data<int16_t>();
  for (int16_t& level : levels) {
    const int width = std::exchange(level, 0);
    for (int bit = 0; bit < width; ++bit)
      level = static_cast<int16_t>(level | (*next++ & 1) << bit);
  }
  return uniform_unquantize(
      GroupedLevels{tensor(levels).reshape(shape), min, max, bits, group_size});
}

}  // namespace

QuantizedState::QuantizedState() : file_{.format = quantized_state_format()} {}

QuantizedState QuantizedState::load(const std::string& path) {
  QuantizedState state;
  state.file_ = load_safetensors(path, quantized_state_format());
  return state;
}

void QuantizedState::save(const std::string& path) const { save_safetensors(path, file_); }

std::string QuantizedState::bytes() const { return encode_safetensors(file_); }

void QuantizedState::add_layout(const std::string& name, const Shape& shape, int bits) {
  file_.tensors.set("shape/" + name, tensor(std::vector(shape.begin(), shape.end())));
  file_.tensors.set("bits/" + name, scalar_tensor(bits, uint8));
}

void QuantizedState::add_levels(const std::string& name, const UniformLevels& quantized,
                                bool packed) {
  const Unobserved unobserved;
  if (packed) {
    file_.tensors.set("planes/" + name, pack(quantized.levels, quantized.bits));
    add_layout(name, quantized.levels.shape(), quantized.bits);
  } else {
    file_.tensors.set("levels/" + name, quantized.levels);
    file_.tensors.set("bits/" + name, scalar_tensor(quantized.bits, uint8));
  }
  file_.tensors.set("range/" + name, tensor({quantized.min, quantized.max}));
}

void QuantizedState::add_levels(const std::string& name, const GroupedLevels& quantized) {
  const Unobserved unobserved;
  const Shape& shape = quantized.levels.shape();
  const auto widths = element_widths(quantized.bits, quantized.group_size, shape);
  const auto levels = quantized.levels.to_vector<int16_t>();
  std::vector<uint8_t> stream;
  for (size_t i = 0; i < levels.size(); ++i) {
    for (int bit = 0; bit < widths[i]; ++bit) stream.push_back((levels[i] >> bit) & 1);
  }
  const auto narrowest = quantized.bits.min().item<int>();
  file_.tensors.set("widths/" + name, pack(quantized.bits - narrowest));
  file_.tensors.set("stream/" + name, pack(tensor(stream), 1));
  file_.tensors.set("group_size/" + name, scalar_tensor(quantized.group_size));
  file_.tensors.set("range/" + name, tensor({quantized.min, quantized.max}));
  add_layout(name, shape, narrowest);
}

void QuantizedState::add_codes(const std::string& name, const Tensor& values, const Grid& grid) {
  STEPGRAD_CHECK(!grid.granularity.axis && grid.range.min == 0 && !grid.float_zero_point,
                 ValueError,
                 "add_codes: got the codes {} {}, expected codes from 0, per tensor, with an "
                 "integer zero point",
                 to_string(grid.range), to_string(grid.granularity));
  const Unobserved unobserved;
  const Grid used = as_used(grid);
  file_.tensors.set("codes/" + name, pack(quantize(values, used), used.range.bits()));
  file_.tensors.set("grid/" + name, tensor({used.scale.item(), used.zero_point.item()}));
  add_layout(name, values.shape(), used.range.bits());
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
  const TensorMap& all = file_.tensors;
  for (const auto& [key, stored] : all) {
    const std::string form = key.substr(0, key.find('/'));
    const std::string name = key.substr(std::min(form.size() + 1, key.size()));
    try {
      if (form == "exact") state.set(name, stored);
      if (form == "float16") state.set(name, from_float16_bits(stored));
      if (form == "levels") state.set(name, restore_levels(all, name, stored));
      if (form == "planes")
        state.set(name, restore_levels(all, name, unpack_levels(all, name, stored)));
      if (form == "codes") state.set(name, restore_codes(all, name, stored));
      if (form == "stream") state.set(name, restore_stream(all, name, stored));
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
