#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <set>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/io/atomic_file.hpp>
#include <stepgrad/core/io/input_file.hpp>
#include <stepgrad/core/io/raw_array.hpp>
#include <stepgrad/core/io/safetensors_seal.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/function_ref.hpp>
#include <stepgrad/core/tensor/float16.hpp>

namespace stepgrad {
namespace {

using safetensors::Entry;
using safetensors::Header;

static_assert(std::endian::native == std::endian::little, "the format is little-endian");
constexpr int64_t length_bytes = 8;

struct StoredType {
  std::string_view name;
  DType raw;                                  ///< A dtype of the same width.
  Tensor (*decode)(const Tensor&) = nullptr;  ///< Null if the raw elements are the values.
};

// The first eight are in the order of DType. A byte other than 0 or 1 is not a valid C++ bool.
constexpr StoredType stored_types[] = {{"BOOL", uint8, widen<uint8_t, bool>},
                                       {"U8", uint8},
                                       {"I8", int8},
                                       {"I16", int16},
                                       {"I32", int32},
                                       {"I64", int64},
                                       {"F32", float32},
                                       {"F64", float64},
                                       {"F16", int16, from_float16_bits},
                                       {"BF16", int16, from_bfloat16_bits},
                                       {"U16", int16, widen<uint16_t, int32_t>},
                                       {"U32", int32, widen<uint32_t, int64_t>}};

const StoredType& stored_type(const Entry& entry) {
  for (const StoredType& type : stored_types) {
    if (type.name == entry.dtype) return type;
  }
  throw FileError(
      fmt::format("tensor '{:.200}' has dtype '{:.20}'; expected BOOL, U8 to U32, I8 to I64, BF16, "
                  "or F16 to F64",
                  entry.name, entry.dtype));
}

safetensors::Contents contents_of(const std::vector<Tensor>& raw) {
  safetensors::Contents contents;
  for (const Tensor& x : raw)
    contents.emplace_back(static_cast<const char*>(x.raw_data()), x.nbytes());
  return contents;
}

/// The indices of the entries, stably sorted by `key`.
template <class Key>
std::vector<size_t> sorted_by(const std::vector<Entry>& entries, Key key) {
  std::vector<size_t> order(entries.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return key(entries[a]) < key(entries[b]); });
  return order;
}

void write(const TensorFile& file, const SafetensorsWriteOptions& options,
           FunctionRef<void(std::string_view)> emit) {
  const Unobserved unobserved;
  const std::set<std::string> halves(options.float16.begin(), options.float16.end());
  for (const std::string& name : halves) {
    STEPGRAD_CHECK(file.tensors.contains(name) && file.tensors.at(name).dtype() == float32,
                   ValueError, "safetensors: float16 names '{}', which is no float32 tensor", name);
  }
  Header header{{}, file.metadata};
  std::vector<Tensor> raw;
  for (const auto& [name, tensor] : file.tensors) {
    const bool half = halves.count(name) != 0;
    const auto dtype = half ? "F16" : stored_types[static_cast<int>(tensor.dtype())].name;
    header.entries.push_back({name, std::string(dtype), tensor.shape(), {}});
    raw.push_back((half ? to_float16_bits(tensor) : tensor).contiguous());
  }
  // Widest first, which aligns every tensor without gaps.
  const auto order =
      sorted_by(header.entries, [](auto& entry) { return -element_size(stored_type(entry).raw); });
  int64_t offset = 0;
  for (const size_t i : order) {
    header.entries[i].offsets = {offset, offset + raw[i].nbytes()};
    offset += raw[i].nbytes();
  }
  const safetensors::Contents contents = contents_of(raw);
  safetensors::seal(header, contents, file.format);

  const std::string text = safetensors::format_header(header);
  const uint64_t length = text.size();
  emit({reinterpret_cast<const char*>(&length), length_bytes});
  emit(text);
  for (const size_t i : order) emit(contents[i]);
}

void check_size(const Entry& entry) {
  int64_t bytes = element_size(stored_type(entry).raw);
  bool overflows = false, is_empty = false;
  for (const int64_t size : entry.shape) {
    is_empty |= size == 0;
    overflows |= __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes);
  }
  STEPGRAD_CHECK(!overflows && entry.offsets.size() == 2 &&
                     entry.offsets[1] - entry.offsets[0] == (is_empty ? 0 : bytes),
                 FileError, "tensor '{:.200}' is {} of shape {}, which does not fit its offsets {}",
                 entry.name, entry.dtype, to_string(entry.shape), to_string(entry.offsets));
}

/// The tensors must cover the data exactly, so reading them allocates no more than the file holds.
void check_layout(const std::vector<Entry>& entries, int64_t data_bytes) {
  for (const Entry& entry : entries) check_size(entry);
  int64_t end = 0;
  for (const size_t i :
       sorted_by(entries, [](auto& e) { return std::pair(e.offsets[0], e.offsets[1]); })) {
    STEPGRAD_CHECK(
        entries[i].offsets[0] == end, FileError,
        "tensor '{:.200}' begins at byte {}, expected {}: tensors overlap or leave a gap",
        entries[i].name, entries[i].offsets[0], end);
    end = entries[i].offsets[1];
  }
  STEPGRAD_CHECK(end == data_bytes, FileError,
                 "the header describes {} bytes of data, and the file holds {}", end, data_bytes);
}

TensorFile read(int64_t size, const std::optional<FileFormat>& expected,
                FunctionRef<void(int64_t offset, void* to, int64_t bytes)> fetch) {
  int64_t length = -1;
  if (size >= length_bytes) fetch(0, &length, length_bytes);
  STEPGRAD_CHECK(
      length >= 0 && length <= std::min(size - length_bytes, safetensors::max_header_bytes),
      FileError, "its {} bytes hold no header of at most 100 MB; expected a whole safetensors file",
      size);
  std::string text(length, ' ');
  fetch(length_bytes, text.data(), length);
  Header header = safetensors::parse_header(text);
  const int64_t data_start = length_bytes + length;
  check_layout(header.entries, size - data_start);

  const Unobserved unobserved;
  std::vector<Tensor> raw;
  for (const Entry& entry : header.entries) {
    const Tensor& tensor = raw.emplace_back(empty(entry.shape, stored_type(entry).raw));
    if (tensor.numel() > 0)
      fetch(data_start + entry.offsets[0], tensor.mutable_raw_data(), tensor.nbytes());
  }
  FileFormat format = safetensors::unseal(header, contents_of(raw), expected);

  TensorFile file{{}, std::move(header.metadata), std::move(format)};
  for (size_t i = 0; i < raw.size(); ++i) {
    const Tensor tensor = std::move(raw[i]);
    const auto decode = stored_type(header.entries[i]).decode;
    file.tensors.set(header.entries[i].name, decode != nullptr ? decode(tensor) : tensor);
  }
  return file;
}

}  // namespace

void save_safetensors(const std::string& path, const TensorFile& file,
                      const SafetensorsWriteOptions& options) {
  AtomicFile output(path);
  write(file, options, [&](std::string_view bytes) { output.write(bytes); });
  output.commit();
}

TensorFile load_safetensors(const std::string& path, const std::optional<FileFormat>& expected) {
  const InputFile input(path);
  try {
    return read(input.size(), expected,
                [&](int64_t offset, void* to, int64_t bytes) { input.read(offset, to, bytes); });
  } catch (const Error& error) {
    throw FileError(fmt::format("cannot load '{}': {}", path, error.what()));
  }
}

std::string encode_safetensors(const TensorFile& file, const SafetensorsWriteOptions& options) {
  std::string encoded;
  write(file, options, [&](std::string_view bytes) { encoded += bytes; });
  return encoded;
}

TensorFile decode_safetensors(std::string_view bytes, const std::optional<FileFormat>& expected) {
  try {
    return read(std::ssize(bytes), expected, [&](int64_t offset, void* to, int64_t count) {
      std::memcpy(to, bytes.data() + offset, count);
    });
  } catch (const Error& error) {
    throw FileError(fmt::format("cannot decode safetensors: {}", error.what()));
  }
}

}  // namespace stepgrad
