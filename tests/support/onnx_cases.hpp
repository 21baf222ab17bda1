#pragma once

// Small models that each aim at one trap of ONNX export, or at some float parts.

#include <map>

#include "random_model.hpp"

namespace stepgrad::testing {

struct OnnxCase {
  nn::Sequential model;  ///< Prepared, with data seen.
  std::function<Tensor(int64_t batch)> inputs;

  quant::IntegerModel convert() { return quant::convert(model, {.allow_float = true}); }
};

const std::map<std::string, OnnxCase (*)()>& onnx_cases();

}  // namespace stepgrad::testing
