// An integer model's file: safetensors with the program's JSON, deflated, and its arrays.
#include <zlib.h>

#include <algorithm>
#include <stepgrad/core/io/safetensors.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/integer/json.hpp>
#include <stepgrad/quant/integer/model.hpp>

namespace stepgrad::quant {
namespace {

FileFormat integer_model_format() { return {"integer_model", 1}; }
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
  return {{{"graph", deflated(stored.graph)}, {"data", stored.data}}, {}, integer_model_format()};
}

}  // namespace

void IntegerModel::save(const std::string& path) const {
  save_safetensors(path, encode(program()));
}

int64_t IntegerModel::file_size() const {
  return std::ssize(encode_safetensors(encode(program())));
}

IntegerModel IntegerModel::load(const std::string& path, IntegerLoadOptions options) {
  const TensorFile file = load_safetensors(path, integer_model_format());
  try {
    const Tensor &graph = file.tensors.at("graph"), &data = file.tensors.at("data");
    const int64_t max_bytes =
        options.max_bytes.value_or((int64_t{512} << 20) + 128 * (graph.nbytes() + data.nbytes()));
    return IntegerModel(integer::from_json({inflated(graph), data}, max_bytes), max_bytes);
  } catch (const Error& error) {
    throw FileError(fmt::format("cannot load '{}': {}", path, error.what()));
  }
}

}  // namespace stepgrad::quant
