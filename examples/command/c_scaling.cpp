#include "command/c_scaling.hpp"

#include <stepgrad/core/support/check.hpp>

namespace command {

using namespace stepgrad;

namespace {

constexpr const char* encode_function = R"(
/* From one example's raw values to the input of {name}_run. */
static inline void {name}_encode(const float *values, uint8_t *codes) {{
  static const float mean[] = {{{mean}}};
  static const float deviation[] = {{{deviation}}};
  for (int32_t i = 0; i < {size}; ++i) {{
    const float scaled = (values[i] - mean[i / {run}]) / deviation[i / {run}];
    const float code = rintf(scaled * {per_step:a}f) + {zero};
    codes[i] = (uint8_t)(code > {top} ? {top} : code > 0 ? code : 0);
  }}
}}
)";

constexpr const char* decode_function = R"(
/* From the output of {name}_run to the labels' own units. */
static inline void {name}_decode(const int32_t *output, double *values) {{
  static const double mean[] = {{{mean}}};
  static const double deviation[] = {{{deviation}}};
  for (int32_t i = 0; i < {size}; ++i) values[i] = output[i] * {scale:a} * deviation[i] + mean[i];
}}
)";

/// In hexadecimal, which is exact.
std::string c_numbers(const Tensor& values) {
  constexpr size_t in_a_line = 4;
  std::string text;
  const std::vector<double> numbers = values.to_vector<double>();
  for (size_t i = 0; i < numbers.size(); ++i)
    text += fmt::format("{}{:a},", i % in_a_line == 0 ? "\n      " : " ", numbers[i]);
  return text;
}

std::string c_encoder(const quant::integer::Program& program, const nn::Schema& schema,
                      const std::string& name) {
  const auto first =
      std::find_if(program.layers.begin(), program.layers.end(),
                   [&](const auto& layer) { return layer.inputs == program.inputs; });
  STEPGRAD_CHECK(first != program.layers.end() && program.values[first->output].stride == 1,
                 ValueError, "the C export of real inputs needs --input-bits of 2 or more");
  const quant::integer::Value& grid = program.values[first->output];
  const Tensor mean = schema.mean.defined() ? schema.mean : zeros({1});
  return fmt::format(
      fmt::runtime(encode_function), fmt::arg("name", name), fmt::arg("mean", c_numbers(mean)),
      fmt::arg("deviation", c_numbers(schema.mean.defined() ? schema.std : ones({1}))),
      fmt::arg("size", schema.shape.numel()), fmt::arg("run", schema.shape.numel() / mean.numel()),
      fmt::arg("per_step", static_cast<double>(1 / grid.scale)), fmt::arg("zero", grid.zero),
      fmt::arg("top", grid.top));
}

std::string c_decoder(const quant::integer::Program& program, const nn::Schema& schema,
                      const std::string& name) {
  const quant::integer::Layer* last = program.producer(program.output);  // It makes the floats.
  return fmt::format(fmt::runtime(decode_function), fmt::arg("name", name),
                     fmt::arg("mean", c_numbers(schema.target_mean)),
                     fmt::arg("deviation", c_numbers(schema.target_std)),
                     fmt::arg("size", schema.outputs()),
                     fmt::arg("scale", static_cast<double>(program.values[last->inputs[0]].scale)));
}

}  // namespace

quant::CInput c_input(const nn::Schema& schema) {
  switch (schema.scaling) {
    case nn::Scaling::pixels: return quant::CInput::pixels;
    case nn::Scaling::tokens: return quant::CInput::indices;
    case nn::Scaling::pcm:
      return {quant::CInput::pcm, schema.mean.to_vector<double>(), schema.std.to_vector<double>()};
    default: return quant::CInput::codes;
  }
}

std::string c_scaling_header(const quant::IntegerModel& model, const nn::Schema& schema,
                             const std::string& name) {
  std::string functions;
  if (c_input(schema).kind == quant::CInput::codes)
    functions += c_encoder(model.program(), schema, name);
  if (schema.is_regression()) functions += c_decoder(model.program(), schema, name);
  if (functions.empty()) return functions;
  return fmt::format(
      "/* The scaling around {0}_run, exported by stepgrad. It uses floating point. */\n"
      "#ifndef {0}_SCALING_H\n#define {0}_SCALING_H\n\n#include <math.h>\n#include <stdint.h>\n"
      "{1}\n#endif\n",
      name, functions);
}

}  // namespace command
