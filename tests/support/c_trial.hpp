#pragma once

// A C program that runs exported models, and what it must print. This needs the library alone.

#include <bit>
#include <stepgrad/core/io/atomic_file.hpp>
#include <stepgrad/quant.hpp>

#include "support/random_model.hpp"
#include "zoo/workloads.hpp"

namespace stepgrad::testing {

/// Prepares a model, shows it the example, and converts it.
inline quant::IntegerModel converted(nn::Module& model, const Tensor& example,
                                     const quant::PrepareOptions& options = {},
                                     const quant::ConvertOptions& conversion = {}) {
  quant::prepare(model, example, options);
  model.train()(example);
  return quant::convert(model, conversion);
}

inline Tensor random_samples(Shape example_shape, DType dtype, int64_t batch) {
  example_shape.insert(0, batch);
  return randint(iinfo(dtype).min, iinfo(dtype).max + 1, example_shape).to(dtype);
}

class CTrial {
 public:
  explicit CTrial(std::string folder) : folder_(std::move(folder)) {}

  /// Exports a model. Its C must turn each row of `samples`, which has a batch for each input,
  /// into the bits of that row of `outputs`.
  void add(const std::string& name, const quant::IntegerModel& model,
           const quant::CExportOptions& options, const std::vector<Tensor>& samples,
           const Tensor& outputs) {
    quant::export_c(model, folder_ + "/" + name, options);
    names.push_back(name);
    std::string macro = name;
    for (char& letter : macro) letter = static_cast<char>(std::toupper(letter));
    const std::string batch = std::to_string(outputs.size(0));
    includes_ += "#include \"" + name + ".h\"\n";
    body_ += "  for (int n = 0; n < " + batch + "; ++n) {\n";
    std::string arguments;
    for (size_t i = 0; i < samples.size(); ++i) {
      const std::string array = "x" + std::to_string(i);
      body_ += "    static const " + std::string(to_string(samples[i].dtype())) + "_t " + array +
               "[] = {";
      for (const int64_t x : samples[i].to_vector<int64_t>()) body_ += std::to_string(x) + ",";
      body_ += "};\n";
      arguments += array + " + n * " + std::to_string(samples[i][0].numel()) + ", ";
    }
    body_ += "    RUN(" + name + ", " + macro + ", " + arguments + "y)\n  }\n";
    for (int64_t n = 0; n < outputs.size(0); ++n) {
      expected += name + " self-test 0 status 0:";
      for (const float y : outputs[n].to_vector<float>())
        expected += " " + std::to_string(std::bit_cast<uint32_t>(y));
      expected += "\n";
    }
  }

  /// The zoo's cnn on pixels, or its dscnn on int16 samples.
  void add_zoo_model(const std::string& workload, int bits) {
    manual_seed(0);
    const bool images = workload == "cnn";
    const Tensor samples =
        random_samples(zoo::workload(workload).example_shape, images ? uint8 : int16, 3);
    const Tensor x = images ? nn::convert_image_dtype(samples) : nn::pcm_to_float(samples);
    const auto model = converted(*zoo::workload(workload).make_model(), x,
                                 {.weight_bits = bits, .activation_bits = bits});
    add(workload + std::to_string(bits), model,
        {.inputs = {images ? quant::CInput::pixels : quant::CInput::pcm}}, {samples}, model(x));
  }

  quant::IntegerModel add_random_model(uint64_t seed) {
    RandomModel random = random_model(seed);
    auto model = quant::convert(random.model);
    const std::string name = "random" + std::to_string(seed);
    if (random.vocabulary > 0) {
      const Tensor tokens = random.inputs(4);
      add(name, model, {}, {tokens.to(int32)}, model(tokens));
    } else {
      const Tensor pixels = random_samples(random.example_shape, uint8, 4);
      add(name, model, {.inputs = {{quant::CInput::pixels, {0.45}, {0.2}}}}, {pixels},
          model((nn::convert_image_dtype(pixels) - 0.45) / 0.2));
    }
    return model;
  }

  /// Writes main.c, which prints each output as the bits of the float that it stands for.
  void write_main() const {
    write_file_atomically(folder_ + "/main.c", includes_ + R"c(
#include <math.h>
#include <stdio.h>
#include <string.h>

#define RUN(name, NAME, ...) {                                                       \
    static int32_t y[NAME##_OUTPUT_SIZE];                                            \
    static name##_arena arena;                                                       \
    memset(&arena, 85 * n, sizeof arena);                                            \
    printf(#name " self-test %d", name##_self_test());                               \
    printf(" status %d:", n ? name##_run_in(&arena, __VA_ARGS__) : name##_run(__VA_ARGS__)); \
    print(y, NAME##_OUTPUT_SIZE, NAME##_OUTPUT_SCALE_MANTISSA, NAME##_OUTPUT_SCALE_EXPONENT); }

static void print(const int32_t *y, int size, double mantissa, int exponent) {
  for (int i = 0; i < size; ++i) {
    const float real = (float)ldexp(y[i] * mantissa, exponent);
    uint32_t bits;
    memcpy(&bits, &real, sizeof bits);
    printf(" %lu", (unsigned long)bits);
  }
  printf("\n");
}

int main(void) {
)c" + body_ + "  return 0;\n}\n");
  }

  std::vector<std::string> names;
  std::string expected;

 private:
  std::string folder_, includes_, body_;
};

}  // namespace stepgrad::testing
