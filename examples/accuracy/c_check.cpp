#include "accuracy/c_check.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stepgrad/core/io/atomic_file.hpp>

namespace accuracy {

using namespace stepgrad;
namespace fs = std::filesystem;

namespace {

constexpr const char* driver = R"c(
#include <math.h>
#include <stdio.h>

#include "digits.c"

int main(void) {
  uint8_t pixels[DIGITS_INPUT_SIZE];
  int32_t scores[DIGITS_OUTPUT_SIZE];
  printf("%ld\n", (long)DIGITS_CONSTANT_BYTES);
  while (fread(pixels, sizeof pixels, 1, stdin) == 1) {
    if (digits_run(pixels, scores) != DIGITS_OK) return 1;
    for (int i = 0; i < DIGITS_OUTPUT_SIZE; ++i) {
      const double score = (double)scores[i] * DIGITS_OUTPUT_SCALE_MANTISSA;
      printf("%.9g\n", ldexp(score, DIGITS_OUTPUT_SCALE_EXPONENT));
    }
  }
  return 0;
}
)c";

/// While it lives, the process works in a new folder, so no path has to pass through a shell.
class Workshop {
 public:
  Workshop() {
    if (mkdtemp(path_.data()) == nullptr) throw FileError("cannot make the folder " + path_);
    fs::current_path(path_);
  }
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;
  ~Workshop() {
    std::error_code ignored;
    fs::current_path(before_, ignored);
    fs::remove_all(path_, ignored);
  }

 private:
  fs::path before_ = fs::current_path();
  std::string path_ = fs::absolute(fs::temp_directory_path() / "stepgrad-XXXXXX").string();
};

}  // namespace

int64_t check_as_c(const quant::IntegerModel& model, const std::string& folder,
                   const Tensor& images, const Tensor& logits) {
  const quant::CExportOptions options{.inputs = {quant::CInput::pixels}};
  quant::export_c(model, folder + "/digits", options);

  const Workshop workshop;
  quant::export_c(model, "digits", options);
  write_file_atomically("main.c", driver);
  const auto pixels = nn::convert_image_dtype(images, uint8).to_vector<uint8_t>();
  write_file_atomically("pixels", std::string(pixels.begin(), pixels.end()));
  if (std::system("cc -std=c99 -O2 main.c -lm -o digits && ./digits <pixels >scores") != 0)
    throw Error("could not compile and run the exported C; it needs a C compiler called cc");

  std::ifstream printed("scores");
  int64_t constant_bytes = 0;
  printed >> constant_bytes;
  std::vector<float> scores;
  for (float score = 0; printed >> score;) scores.push_back(score);
  if (scores != logits.to_vector()) throw Error("the exported C differs from the integer model");
  return constant_bytes;
}

}  // namespace accuracy
