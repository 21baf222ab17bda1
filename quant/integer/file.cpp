// An integer model's file: safetensors with the program's JSON, deflated, and its arrays.
#include <zlib.h>

#include <algorithm>
#include <stepgrad/core/io/safetensors.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/integer/json.hpp>
#include <stepgrad/quant/integer/model.hpp>

namespace stepgrad::quant {
namespace {

constexpr const char *kind_key = "stepgrad.kind", *kind = "integer_model";
constexpr const char *version_key = "stepgrad.version", *version = "1";
constexpr int64_t max_graph_bytes = int64_t{1} << 24;

/// As plain text, the graph of a deep, narrow model would outweigh its weights.
Tensor deflated(const std::string& text) {
  uLongf size = compressBound(text.size());
  const Tensor bytes = empty({static_cast<int64_t>(size)}, uint8);
  const int status = compress(bytes.mutable_data<uint8_t>(), &size,
                              reinterpret_cast<const Bytef*>(text.data()), text.size());
  STEPGRAD_CHECK(status == Z_OK, Error, "save: cannot compress the graph: {}", zError(status));
  return bytes.narrow(0, 0, static_cast<int64_t>(size));
}

std::string inflated(const Tensor& bytes) {
  constexpr int64_t best_ratio = 1032;  // Of the deflate format.
  uLongf size = std::min(max_graph_bytes, bytes.nbytes() * best_ratio);
  const Tensor text = empty({static_cast<int64_t>(size)}, uint8);
  const int status =
      uncompress(text.mutable_data<uint8_t>(), &size, bytes.data<uint8_t>(), bytes.nbytes());
  STEPGRAD_CHECK(status == Z_OK, FileError, "its graph is malformed, or longer than {} bytes",
                 max_graph_bytes);
  return {static_cast<const char*>(text.raw_data()), size};
}

TensorFile encode(const integer::Program& program) {
  const Unobserved unobserved;
  const integer::JsonProgram stored = integer::to_json(program);
  STEPGRAD_CHECK(std::ssize(stored.graph) <= max_graph_bytes, ValueError,
                 "save: the graph and its labels take {} bytes, and a file may hold {}",
                 stored.graph.size(), max_graph_bytes);
  return {{{"graph", deflated(stored.graph)}, {"data", stored.data}},
          {{kind_key, kind}, {version_key, version}}};
}

integer::Program decode(TensorFile file) {
  STEPGRAD_CHECK(file.metadata[kind_key] == kind, FileError,
                 "it is no integer model; IntegerModel::load reads what IntegerModel::save wrote");
  STEPGRAD_CHECK(
      file.metadata[version_key] == version, FileError,
      "it has format version {:.40}, and this stepgrad reads version {}; use the release "
      "that wrote it",
      file.metadata[version_key], version);
  return integer::from_json({inflated(file.tensors.at("graph")), file.tensors.at("data")});
}

}  // namespace

void IntegerModel::save(const std::string& path) const {
  save_safetensors(path, encode(program()), {.checksum = true});
}

int64_t IntegerModel::file_size() const {
  return std::ssize(encode_safetensors(encode(program()), {.checksum = true}));
}

IntegerModel IntegerModel::load(const std::string& path) {
  const TensorFile file = load_safetensors(path, {.require_checksum = true});
  try {
    return IntegerModel(decode(file));
  } catch (const Error& error) {
    throw FileError(fmt::format("cannot load '{}': {}", path, error.what()));
  }
}

}  // namespace stepgrad::quant
