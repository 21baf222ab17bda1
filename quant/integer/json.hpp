#pragma once

#include <stepgrad/quant/integer/program.hpp>

namespace stepgrad::quant::integer {

/// A program as JSON text, and the bytes that its arrays point into.
struct JsonProgram {
  std::string graph;
  Tensor data;
};

JsonProgram to_json(const Program& program);
/// Checks the form and the sizes. Whether the program makes sense is for `validate` to say.
Program from_json(const JsonProgram& stored, int64_t max_bytes);

}  // namespace stepgrad::quant::integer
