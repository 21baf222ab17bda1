#pragma once

#include <stepgrad/core/ops/random.hpp>
#include <stepgrad/quant/export/c_export.hpp>
#include <stepgrad/quant/export/c_unit.hpp>

namespace stepgrad::quant::c {

/// An input of the model, as the C function takes it.
class Input {
 public:
  /// Checks that input `position` of the program can come in that form.
  Input(const integer::Program& program, size_t position, CInput form);

  std::string name;  ///< Of the parameter.
  int value;         ///< In the program.
  Shape shape;

  DType dtype() const;
  /// The header's comment and macros.
  std::string describe(const std::string& macro_prefix) const;

  /// Adds the step that gives the input's codes on `grid`, in row-major order.
  Buffer read(Unit& unit, const integer::Value& grid) const;

  Tensor random_example(Generator& generator) const;
  /// What the library's model takes for these integers.
  Tensor to_model(const Tensor& samples) const;

 private:
  /// [channels, every sample from the lowest], as codes.
  Tensor code_table(const integer::Value& grid) const;

  CInput form_;
  DType model_dtype_;
  std::optional<integer::Value> grid_;  ///< None if the model never quantizes it.
  Tensor factor_;  ///< What an equalized model multiplies it by before rounding, if anything.
  int64_t rows_ = INT32_MAX;  ///< Of the smallest embedding that it indexes.
};

/// `#define`s for a scale as an integer times a power of two.
std::string scale_macros(const std::string& prefix, float scale);
std::string upper_case(std::string text);

}  // namespace stepgrad::quant::c
