#pragma once

// ONNX's wire format. Nothing here knows about quantization.

#include <stepgrad/quant/integer/program.hpp>

namespace stepgrad::quant::onnx {

/// A tensor of the graph. An empty name is an input that was left out.
using Name = std::string;

struct Attribute {
  const char* name;
  std::variant<int64_t, double, Shape, std::string> value;
};

/// The number that ONNX has for a dtype.
int64_t element_type(DType dtype);

/// Encodes nodes and constants as they are added.
class Graph {
 public:
  /// Begins the names of what is added next.
  std::string scope;

  /// Gives the node's one output, under a new name unless `output` has one.
  Name node(const char* op, const std::vector<Name>& inputs,
            const std::vector<Attribute>& attributes = {}, Name output = {});

  Name constant(const Tensor& tensor);
  Name real(double value);
  Name floats(const std::vector<double>& values, const Shape& shape);
  Name integers(const std::vector<int64_t>& values);
  /// Codes from 0 to `top`, as the narrowest of uint4, uint8 and uint16.
  Name codes(const std::vector<int32_t>& values, const Shape& shape, int32_t top);

  void input(const Name& name, const integer::Value& value);
  void output(const Name& name, const integer::Value& value);

  /// The bytes of a whole file.
  std::string model(const std::vector<std::pair<std::string, std::string>>& metadata) const;

 private:
  Name fresh(std::string_view kind);
  Name initializer(int64_t type, const Shape& shape, std::string_view bytes);

  std::string encoded_;
  int64_t names_ = 0;
};

}  // namespace stepgrad::quant::onnx
