#include <bit>
#include <protozero/pbf_writer.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/export/onnx_graph.hpp>

namespace stepgrad::quant::onnx {
namespace {

using Message = protozero::pbf_writer;

constexpr int ir_version = 10;
constexpr int opset = 21;
static_assert(std::endian::native == std::endian::little, "raw tensor data is little-endian");

// The numbers of onnx.proto, by message.
// clang-format off
struct ModelProto { enum { ir_version = 1, producer_name = 2, graph = 7, opset_import = 8, metadata_props = 14 }; };
struct OperatorSetIdProto { enum { domain = 1, version = 2 }; };
struct StringStringEntryProto { enum { key = 1, value = 2 }; };
struct GraphProto { enum { node = 1, name = 2, initializer = 5, input = 11, output = 12 }; };
struct NodeProto { enum { input = 1, output = 2, name = 3, op_type = 4, attribute = 5 }; };
struct AttributeProto { enum { name = 1, f = 2, i = 3, s = 4, ints = 8, type = 20 }; };
struct AttributeType { enum { real = 1, integer = 2, text = 3, integers = 7 }; };
struct TensorProto { enum { dims = 1, data_type = 2, name = 8, raw_data = 9 }; };
struct DataType { enum { uint8 = 2, uint16 = 4, uint4 = 21 }; };
struct ValueInfoProto { enum { name = 1, type = 2 }; };
struct TypeProto { enum { tensor_type = 1 }; };
struct TensorType { enum { elem_type = 1, shape = 2 }; };
struct TensorShapeProto { enum { dim = 1 }; };
struct Dimension { enum { dim_value = 1, dim_param = 2 }; };
// clang-format on

void write_attribute(Message& node, const Attribute& attribute) {
  Message message(node, NodeProto::attribute);
  message.add_string(AttributeProto::name, attribute.name);
  if (const auto* integer = std::get_if<int64_t>(&attribute.value)) {
    message.add_int64(AttributeProto::i, *integer);
    message.add_enum(AttributeProto::type, AttributeType::integer);
  } else if (const auto* real = std::get_if<double>(&attribute.value)) {
    message.add_float(AttributeProto::f, static_cast<float>(*real));
    message.add_enum(AttributeProto::type, AttributeType::real);
  } else if (const auto* list = std::get_if<Shape>(&attribute.value)) {
    for (const int64_t entry : *list) message.add_int64(AttributeProto::ints, entry);
    message.add_enum(AttributeProto::type, AttributeType::integers);
  } else {
    message.add_string(AttributeProto::s, std::get<std::string>(attribute.value));
    message.add_enum(AttributeProto::type, AttributeType::text);
  }
}

void write_port(std::string& encoded, int field, const Name& name, const integer::Value& value) {
  // Encoded apart, because protozero drops an empty submessage, and a scalar's shape is one.
  std::string sizes;
  Message shape(sizes);
  for (int axis = 0; axis < value.shape.size(); ++axis) {
    Message dimension(shape, TensorShapeProto::dim);
    const int64_t size = value.shape[axis];
    if (axis == value.batch_axis) {
      dimension.add_string(Dimension::dim_param,
                           size == 1 ? "batch" : fmt::format("{}*batch", size));
    } else {
      dimension.add_int64(Dimension::dim_value, size);
    }
  }
  Message graph(encoded);
  Message port(graph, field);
  port.add_string(ValueInfoProto::name, name);
  Message type(port, ValueInfoProto::type);
  Message tensor(type, TypeProto::tensor_type);
  tensor.add_int64(TensorType::elem_type, element_type(value.dtype));
  tensor.add_message(TensorType::shape, sizes);
}

void check_size(size_t bytes) {
  STEPGRAD_CHECK(bytes <= INT32_MAX, ValueError,
                 "the file needs at least {} bytes, but ONNX allows under 2 GiB; split the model",
                 bytes);
}

}  // namespace

int64_t element_type(DType dtype) {
  static constexpr std::array in_dtype_order{9, 2, 3, 5, 6, 7, 1, 11};
  return in_dtype_order[static_cast<size_t>(dtype)];
}

Name Graph::fresh(std::string_view kind) { return fmt::format("{}/{}_{}", scope, kind, names_++); }

Name Graph::node(const char* op, const std::vector<Name>& inputs,
                 const std::vector<Attribute>& attributes, Name output) {
  const Name name = fresh(op);
  if (output.empty()) output = name;
  Message graph(encoded_);
  Message message(graph, GraphProto::node);
  for (const Name& input : inputs) message.add_string(NodeProto::input, input);
  message.add_string(NodeProto::output, output);
  message.add_string(NodeProto::name, name);
  message.add_string(NodeProto::op_type, op);
  for (const Attribute& attribute : attributes) write_attribute(message, attribute);
  return output;
}

Name Graph::initializer(int64_t type, const Shape& shape, std::string_view bytes) {
  check_size(encoded_.size() + bytes.size());
  Name name = fresh("constant");
  Message graph(encoded_);
  Message tensor(graph, GraphProto::initializer);
  for (const int64_t size : shape) tensor.add_int64(TensorProto::dims, size);
  tensor.add_int64(TensorProto::data_type, type);
  tensor.add_string(TensorProto::name, name);
  tensor.add_bytes(TensorProto::raw_data, bytes.data(), bytes.size());
  return name;
}

Name Graph::constant(const Tensor& tensor) {
  const Tensor dense = tensor.contiguous();
  return initializer(
      element_type(dense.dtype()), dense.shape(),
      {static_cast<const char*>(dense.raw_data()), static_cast<size_t>(dense.nbytes())});
}

Name Graph::real(double value) { return floats({value}, {}); }

Name Graph::floats(const std::vector<double>& values, const Shape& shape) {
  return constant(tensor(std::vector<float>(values.begin(), values.end())).reshape(shape));
}

Name Graph::integers(const std::vector<int64_t>& values) { return constant(tensor(values)); }

Name Graph::codes(const std::vector<int32_t>& values, const Shape& shape, int32_t top) {
  const size_t bits = top < 16 ? 4 : top < 256 ? 8 : 16;
  std::string bytes((values.size() * bits + 7) / 8, '\0');
  for (size_t i = 0; i < values.size(); ++i) {
    char& first = bytes[i * bits / 8];
    first = static_cast<char>(first | values[i] << (i * bits % 8));
    if (bits == 16) bytes[2 * i + 1] = static_cast<char>(values[i] >> 8);
  }
  const int type = bits == 4 ? DataType::uint4 : bits == 8 ? DataType::uint8 : DataType::uint16;
  return initializer(type, shape, bytes);
}

void Graph::input(const Name& name, const integer::Value& value) {
  write_port(encoded_, GraphProto::input, name, value);
}

void Graph::output(const Name& name, const integer::Value& value) {
  write_port(encoded_, GraphProto::output, name, value);
}

std::string Graph::model(const std::vector<std::pair<std::string, std::string>>& metadata) const {
  std::string title;
  Message(title).add_string(GraphProto::name, "model");
  std::string bytes;
  Message message(bytes);
  message.add_int64(ModelProto::ir_version, ir_version);
  message.add_string(ModelProto::producer_name, "stepgrad");
  message.add_bytes_vectored(ModelProto::graph, title, encoded_);
  {
    Message operators(message, ModelProto::opset_import);
    operators.add_string(OperatorSetIdProto::domain, "");
    operators.add_int64(OperatorSetIdProto::version, opset);
  }
  for (const auto& [key, value] : metadata) {
    Message entry(message, ModelProto::metadata_props);
    entry.add_string(StringStringEntryProto::key, key);
    entry.add_string(StringStringEntryProto::value, value);
  }
  check_size(bytes.size());
  return bytes;
}

}  // namespace stepgrad::quant::onnx
