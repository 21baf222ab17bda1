#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <stepgrad/core/io/npy.hpp>
#include <stepgrad/core/io/npy_header.hpp>
#include <stepgrad/core/io/raw_array.hpp>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/float16.hpp>

namespace stepgrad {
namespace {

/// The elements as they lie in the file, in this machine's byte order.
Tensor read_elements(const InputFile& file, const NpyHeader& header, DType dtype) {
  const int64_t count = header.shape.numel(), size = header.element_bytes;
  Tensor elements = empty({count}, dtype);
  auto* data = static_cast<char*>(elements.mutable_raw_data());
  prefer_huge_pages(data, count * size);
  parallel_for(count, 1, [&](int64_t begin, int64_t end) {
    constexpr int64_t piece = 1 << 16;  // Swapped while it is still in the cache.
    for (int64_t at = begin; at < end; at += piece) {
      const int64_t length = std::min(piece, end - at);
      file.read(header.data_offset + at * size, data + at * size, length * size);
      if (header.big_endian) swap_bytes(data + at * size, length, size);
    }
  });
  return elements;
}

Tensor read_flat(const InputFile& file, const NpyHeader& header) {
  const auto read = [&](DType dtype) { return read_elements(file, header, dtype); };
  const int64_t size = header.element_bytes;
  if (header.kind == 'b') return widen<uint8_t, bool>(read(uint8));
  if (header.kind == 'f')
    return size == 2 ? from_float16_bits(read(int16)) : read(size == 4 ? float32 : float64);
  if (size == 1) return read(header.kind == 'u' ? uint8 : int8);

  Tensor bits = read(size == 2 ? int16 : size == 4 ? int32 : int64);
  if (header.kind == 'i') return bits;
  if (size == 2) return widen<uint16_t, int32_t>(bits);
  if (size == 4) return widen<uint32_t, int64_t>(bits);
  const int64_t* values = bits.data<int64_t>();
  STEPGRAD_CHECK(std::none_of(values, values + bits.numel(), [](int64_t v) { return v < 0; }),
                 FileError, "it holds a uint64 of 2^63 or more; save it as float64");
  return bits;
}

bool holds_strings(const NpyHeader& header) { return header.kind == 'S' || header.kind == 'U'; }

/// Gives `read` the file and its header, and puts the path in errors.
template <class Read>
auto with_npy(const std::string& path, Read read) {
  const InputFile file(path);
  return naming_file(path, [&] { return read(file, read_npy_header(file)); });
}

/// NumPy pads each string with zeros to the length of the longest.
std::string npy_string(std::string_view stored, bool utf32) {
  std::string text;
  if (!utf32) text = stored;
  for (size_t at = 0; utf32 && at < stored.size(); at += 4) {
    int32_t letter = 0;
    std::memcpy(&letter, &stored[at], 4);
    STEPGRAD_CHECK(utf8proc_codepoint_valid(letter), FileError,
                   "a string holds {}, which is no Unicode character", letter);
    std::array<uint8_t, 4> utf8{};
    text.append(utf8.begin(), utf8.begin() + utf8proc_encode_char(letter, utf8.data()));
  }
  text.erase(text.find_last_not_of('\0') + 1);
  return utf32 ? text : decode_text(text, "UTF-8");
}

}  // namespace

Tensor read_npy(const std::string& path) {
  return with_npy(path, [](const InputFile& file, const NpyHeader& header) {
    STEPGRAD_CHECK(!holds_strings(header), FileError, "it holds strings, expected numbers");
    const Tensor flat = read_flat(file, header);
    if (!header.fortran_order) return flat.view(header.shape);
    Shape reversed_shape, reversed_axes;
    for (int axis = header.shape.size() - 1; axis >= 0; --axis) {
      reversed_shape.push_back(header.shape[axis]);
      reversed_axes.push_back(axis);
    }
    return flat.view(reversed_shape).permute(reversed_axes);
  });
}

bool npy_holds_text(const std::string& path) {
  return with_npy(path, [](const InputFile&, const NpyHeader& h) { return holds_strings(h); });
}

std::vector<std::string> read_npy_text(const std::string& path) {
  return with_npy(path, [](const InputFile& file, const NpyHeader& header) {
    const int64_t count = header.shape.numel(), size = header.element_bytes;
    STEPGRAD_CHECK(holds_strings(header) && !header.shape.empty() && header.shape[0] == count,
                   FileError, "expected a vector of strings");
    std::string bytes(count * size, '\0');
    file.read(header.data_offset, bytes.data(), count * size);
    const bool utf32 = header.kind == 'U';
    if (utf32 && header.big_endian) swap_bytes(bytes.data(), count * size / 4, 4);
    std::vector<std::string> strings(count);
    for (int64_t i = 0; i < count; ++i)
      strings[i] = npy_string(std::string_view(bytes).substr(i * size, size), utf32);
    return strings;
  });
}

}  // namespace stepgrad
