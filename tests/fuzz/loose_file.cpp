#include "fuzz/loose_file.hpp"

#include <zlib.h>

#include <sstream>
#include <stepgrad/core.hpp>
#include <stepgrad/core/io/raw_array.hpp>
#include <stepgrad/core/support/check.hpp>

#include "fuzz/target.hpp"

namespace stepgrad::fuzz {
namespace {

constexpr int64_t max_loose_bytes = 1 << 20;

std::optional<std::string> inflated_text(const Tensor& bytes) {
  std::string text(max_loose_bytes, '\0');
  uLongf size = text.size();
  if (uncompress(reinterpret_cast<Bytef*>(text.data()), &size,
                 static_cast<const Bytef*>(bytes.raw_data()), bytes.nbytes()) != Z_OK)
    return {};
  return text.substr(0, size);
}

Tensor deflated_text(const std::string& text) {
  uLongf size = compressBound(text.size());
  const Tensor bytes = empty({static_cast<int64_t>(size)}, uint8);
  compress2(bytes.mutable_data<uint8_t>(), &size, reinterpret_cast<const Bytef*>(text.data()),
            text.size(), Z_BEST_SPEED);
  return bytes.narrow(0, 0, static_cast<int64_t>(size));
}

/// Takes its elements off the front of `data`, and goes on with zeros.
Tensor described_tensor(const std::string& description, std::string_view& data) {
  std::istringstream numbers(description);
  unsigned code = 0;
  numbers >> code;
  const auto dtype = static_cast<DType>(code % (static_cast<unsigned>(float64) + 1));
  Shape shape;
  for (uint32_t size = 0; numbers >> size;) shape.push_back(size);
  STEPGRAD_CHECK(claimed_bytes(shape, element_size(dtype)) <= max_loose_bytes / 16, ValueError,
                 "so large a tensor would slow the fuzzer down");
  const Tensor x = zeros(shape, dtype == bool_ ? uint8 : dtype);
  if (x.numel() > 0)
    data.remove_prefix(data.copy(static_cast<char*>(x.mutable_raw_data()), x.nbytes()));
  return x.to(dtype);
}

}  // namespace

std::string loosened(const std::string& path) {
  const TensorFile file = load_safetensors(path);
  std::string text = fmt::format("format\t{}\t{}\n", file.format.kind, file.format.version), data;
  for (const auto& [key, value] : file.metadata)
    text += fmt::format("metadata\t{}\t{}\n", key, value);
  for (const auto& [name, x] : file.tensors) {
    if (const auto contents = inflated_text(x)) {
      text += fmt::format("deflated\t{}\t{}\n", name, *contents);
      continue;
    }
    text += fmt::format("tensor\t{}\t{}", name, static_cast<int>(x.dtype()));
    for (const int64_t size : x.shape()) text += fmt::format(" {}", size);
    text += '\n';
    data.append(static_cast<const char*>(x.raw_data()), x.nbytes());
  }
  return text + '\0' + data;
}

std::string sealed(const std::string& loose) {
  const size_t end = std::min(loose.find('\0'), loose.size());
  std::string_view data = std::string_view(loose).substr(std::min(end + 1, loose.size()));
  std::istringstream lines(loose.substr(0, end));
  TensorFile file;
  for (std::string part, name, rest; std::getline(lines, part, '\t') &&
                                     std::getline(lines, name, '\t') &&
                                     std::getline(lines, rest);) {
    if (part == "format") file.format = {name, static_cast<int>(std::strtol(rest.c_str(), {}, 10))};
    if (part == "metadata") file.metadata[name] = rest;
    if (part == "tensor") file.tensors.set(name, described_tensor(rest, data));
    if (part == "deflated") file.tensors.set(name, deflated_text(rest));
  }
  return scratch().write("sealed.safetensors", encode_safetensors(file));
}

}  // namespace stepgrad::fuzz
