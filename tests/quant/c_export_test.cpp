#include <cstdlib>
#include <filesystem>
#include <set>
#include <sstream>
#include <stepgrad/quant/export/c_arena.hpp>

#include "support/c_trial.hpp"
#include "support/scratch.hpp"
#include "support/testing.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using quant::CInput;

namespace {

/// Whether the command succeeds in the folder. What it prints goes to the file "printed".
bool succeeds(const Scratch& folder, const std::string& command) {
  return std::system(("cd '" + folder.path("") + "' && (" + command + ") >printed 2>&1").c_str()) ==
         0;
}

/// Compiles every C file in the folder into one program, and gives what that prints.
std::string compile_and_run(const Scratch& folder) {
  const bool ran = succeeds(folder,
                            "cc -std=c99 -pedantic -Wall -Wextra -Wconversion -Wshadow -Werror "
                            "-fsanitize=address,undefined -fno-sanitize-recover=all *.c -lm "
                            "-o program && ASAN_OPTIONS=detect_leaks=0 ./program");
  std::string printed = folder.read("printed");
  INFO(printed.substr(printed.size() - std::min<size_t>(printed.size(), 4000)));
  REQUIRE(ran);
  return printed;
}

struct HostTrial : Scratch, CTrial {
  HostTrial() : CTrial(path("")) {}

  /// A model that is given pixels.
  void add_model(const std::string& name, nn::Sequential model, const Shape& shape,
                 const quant::PrepareOptions& options = {}) {
    const Tensor pixels = random_samples(shape, uint8, 6);
    const Tensor x = nn::convert_image_dtype(pixels) - 0.4;
    auto integer = converted(model, x, options);
    add(name, integer, {.inputs = {{CInput::pixels, {0.4}}}}, {pixels}, integer(x));
  }

  void check() const {
    write_main();
    std::istringstream printed(compile_and_run(*this)), wanted(expected);
    for (std::string line, wanted_line; std::getline(wanted, wanted_line);) {
      std::getline(printed, line);
      CHECK(line == wanted_line);
    }
  }
};

quant::IntegerModel small_model(int64_t outputs = 3, std::vector<std::string> labels = {},
                                const quant::PrepareOptions& options = {}) {
  nn::Linear model(4, outputs);
  return converted(model, randn({8, 4}), options, {.labels = std::move(labels)});
}

Lambda of(const std::function<Tensor(const Tensor&)>& function) {
  return Lambda([=](const Tensor& x, const nn::ModuleList& /*parts*/) { return function(x); });
}

int64_t macro(const std::string& header, const std::string& name) {
  const size_t at = header.find("#define " + name + " ");
  REQUIRE(at != header.npos);
  return std::stoll(header.substr(at + name.size() + 9));
}

const quant::CExportOptions pixels{.inputs = {CInput::pixels}};

}  // namespace

TEST_CASE("the exported cnn and dscnn give the integer model's bits") {
  HostTrial trial;
  trial.add_zoo_model("cnn", 4);
  trial.add_zoo_model("dscnn", 8);
  trial.check();

  // The first convolution's output and its pooling are the most that is ever alive.
  const std::string header = trial.read("cnn4.h");
  CHECK(macro(header, "CNN4_ARENA_BYTES") == 32 * 28 * 28 + 32 * 14 * 14);
  CHECK(macro(header, "CNN4_CONSTANT_BYTES") < 421'738 / 2 + 6000);
  CHECK(trial.read("cnn4.c").find("average_pool") == std::string::npos);
}

TEST_CASE("random models give the integer model's bits as C, in every kind of layer") {
  HostTrial trial;
  std::set<std::string> kinds;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const auto model = trial.add_random_model(seed);
    for (const auto& layer : model.program().layers) kinds.insert(layer.kind());
  }
  trial.check();
  CHECK(kinds == std::set<std::string>{"product", "embedding", "sum", "multiply", "average_pool",
                                       "normalize", "table", "max_pool", "reshape", "expand",
                                       "permute", "slice", "pad", "concat", "quantize",
                                       "dequantize"});
}

TEST_CASE("signs give the integer model's bits as C, also where a sum is 0") {
  manual_seed(0);
  HostTrial trial;
  const auto unscaled = quant::binary({.scaling = quant::Scaling::none});
  trial.add_model(
      "signs",
      nn::sequential(nn::Conv2d(2, 5, 3, {.padding = 1, .bias = false}), nn::MaxPool2d(2),
                     nn::Flatten(), nn::Linear(45, 3)),
      {2, 6, 6},
      {.weight_bits = 1, .activation_bits = 1, .input_bits = 1, .weight_quantizer = unscaled});
  const auto integer = small_model(3, {}, {.weight_bits = 1, .input_bits = 1});
  const Tensor codes = (2 * randint(0, 2, {6, 4})).to(uint8);
  trial.add("codes", integer, {.inputs = {CInput::codes}}, {codes}, integer(codes.to(float32) - 1));
  trial.check();
}

TEST_CASE("exported windows handle every stride, dilation, padding and group") {
  manual_seed(1);
  HostTrial trial;
  trial.add_model(
      "transposed",
      nn::sequential(nn::ConvTranspose2d(4, 6, {3, 4},
                                         {.stride = {2, 4},
                                          .padding = {1, 2},
                                          .output_padding = 1,
                                          .dilation = {3, 2},
                                          .groups = 2}),
                     nn::ConvTranspose2d(6, 6, {1, 3}, {.stride = {3, 1}, .groups = 6})),
      {4, 3, 4}, {.weight_bits = 3});
  trial.add_model(
      "volumes",
      nn::sequential(nn::Conv3d(2, 4, {2, 3, 2}, {.padding = {3, 1, 2}, .dilation = {1, 2, 3}}),
                     nn::Conv3d(4, 8, 2, {.stride = {2, 1, 1}, .dilation = {1, 1, 2}, .groups = 4}),
                     of([](const Tensor& x) {
                       return adaptive_avg_pool3d(x, {3, 2, 5});
                     }),
                     nn::Conv3d(8, 3, 1)),
      {2, 4, 6, 7}, {.weight_bits = 4});
  trial.add_model(
      "pools",
      nn::sequential(
          nn::Conv2d(1, 3, 1), of([](const Tensor& x) {
            const PoolOptions ceil{.stride = 2, .padding = 1, .ceil_mode = true};
            PoolOptions uncounted = ceil;
            uncounted.count_include_pad = false;
            return avg_pool2d(x, 3, ceil) + avg_pool2d(x, 3, uncounted);
          }),
          nn::Conv2d(3, 4, 1), of([](const Tensor& x) {
            const Tensor signs = tensor({1.0, -1.0, 2.0, -2.0});
            return max_pool2d(x, 2, {.padding = 1, .dilation = 2}) * signs.reshape({4, 1, 1});
          })),
      {1, 8, 10});
  CHECK_THAT(trial.read("pools.c"), mentions("max_pool_int32") && mentions("_minimum["));
  for (int bits = 2; bits <= 8; ++bits) {
    trial.add_model("width" + std::to_string(bits),
                    nn::sequential(nn::Conv1d(3, 5, 3, {.padding = 2}), nn::Linear(7, 3)), {3, 5},
                    {.weight_bits = bits});
  }
  trial.check();
}

TEST_CASE("every pixel and every int16 sample gets the code that the library gives it") {
  HostTrial trial;
  const auto add = [&](const std::string& name, const CInput& form, const Tensor& samples,
                       const Tensor& x, int bits) {
    nn::Conv1d layer(x.size(1), x.size(1), 1, {.groups = x.size(1)});
    const auto model = converted(layer, x * 0.8, {.input_bits = bits});
    trial.add(name, model, {.inputs = {form}}, {samples}, model(x));
  };
  const Tensor bytes = arange(256).to(uint8).expand({1, 3, 256});
  const Tensor mean = tensor({0.485, 0.456, 0.406}).reshape({3, 1});
  const Tensor std = tensor({0.229, 0.224, 0.225}).reshape({3, 1});
  add("plain", CInput::pixels, bytes, nn::convert_image_dtype(bytes), 8);
  add("color", {CInput::pixels, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}}, bytes,
      (nn::convert_image_dtype(bytes) - mean) / std, 8);
  const Tensor sound = arange(-32768, 32768).to(int16).reshape({64, 1, -1});
  add("mono", CInput::pcm, sound, nn::pcm_to_float(sound), 8);
  const Tensor stereo = random_samples({2, 500}, int16, 4);
  add("stereo", {CInput::pcm, {0.1}, {0.3, 2}}, stereo,
      (nn::pcm_to_float(stereo) - 0.1) / tensor({0.3, 2.0}).reshape({2, 1}), 5);

  nn::Conv1d mixer(3, 2, 1);
  const Tensor colors = (nn::convert_image_dtype(bytes) - mean) / std;
  quant::equalize(mixer, colors);
  const auto equalized = converted(mixer, colors, {});
  trial.add("equalized", equalized,
            {.inputs = {{CInput::pixels, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}}}}, {bytes},
            equalized(colors));
  trial.add("equalized_codes", equalized, {.inputs = {CInput::codes}},
            {equalized.capture({colors})[equalized.program().layers[0].output]}, equalized(colors));

  const auto model = small_model();
  const Tensor x = randn({5, 4});
  trial.add("coded", model, {.inputs = {CInput::codes}},
            {model.capture({x})[model.program().layers[0].output]}, model(x));
  trial.check();
}

TEST_CASE("exported C rounds ties to even, reads 1-bit weights, and takes several inputs") {
  using namespace quant::integer;
  const Value floats{{1, 11}, {0, 1}, float32};
  const Value codes{{1, 11}, {0, 1}, uint8, 1, 128, 255};
  const Value sums{{1, 5}, {0, 1}, int32, 0.75F};
  const Requantization halves{{1, 1}, {1}, {0}, {1}, {0}, {255}};
  const Requantization small_shifts{{1, 5},          {1, -1, 3, -3, 1},           {0, 0, 2, -2, 7},
                                    {1, 1, 2, 2, 0}, {-9, -99, -999, -999, -999}, {999}};
  manual_seed(3);
  const Codes weight{randint(0, 2, {5, 11}).to(uint8), {1, 1, 1, 1, 1}, {0, 1, 1, 0, 1}, 0, 1};
  const quant::IntegerModel model(
      {{floats, floats, floats, codes, codes, codes, sums, {sums.shape, sums.order, float32}},
       {{"a", Quantize{}, {0}, 3},
        {"b", Quantize{}, {2}, 4},
        {"difference", Sum{{1, -1}, halves}, {3, 4}, 5},
        {"binary", Product{weight, {}, false, small_shifts}, {5}, 6},
        {"", Dequantize{}, {6}, 7}},
       {0, 1, 2},
       7});
  const Tensor a = random_samples({11}, uint8, 40);
  const Tensor unused = random_samples({11}, int16, 40);
  const Tensor b = random_samples({11}, uint8, 40);
  HostTrial trial;
  trial.add("ties", model, {.inputs = {CInput::codes, CInput::pcm, CInput::codes}}, {a, unused, b},
            model(a.to(float32) - 128, unused.to(float32), b.to(float32) - 128));
  trial.check();
}

TEST_CASE("exported C refuses an index or code out of range, and leaves the output alone") {
  const Scratch folder;
  auto words = nn::sequential(nn::Embedding(5, 4), nn::Linear(4, 1));
  quant::export_c(converted(words, randint(0, 5, {4, 1})), folder.path("words"));
  quant::export_c(small_model(1, {}, {.input_bits = 4}), folder.path("some-codes.v2"),
                  {.inputs = {CInput::codes}, .prefix = "Coded"});
  folder.write("main.c", R"c(
    #include <stdio.h>
    #include "words.h"
    #include "some-codes.v2.h"
    int main(void) {
      const int32_t indices[] = {-1, WORDS_INPUT_MAX + 1, INT32_MAX, WORDS_INPUT_MAX};
      const uint8_t codes[] = {CODED_INPUT_MAX, 0, 0, 0, CODED_INPUT_MAX + 1};
      int32_t y = 77;
      for (int i = 0; i < 3; ++i) printf("%d ", words_run(indices + i, &y));
      printf("%d ", Coded_run(codes + 1, &y));
      printf("%d %d %d ", (int)y, WORDS_INPUT_MAX, CODED_INPUT_MAX);
      printf("%d ", words_run(indices + 3, &y));
      printf("%d", Coded_run(codes, &y));
    }
  )c");
  CHECK(compile_and_run(folder) == "1 1 1 1 77 4 15 0 0");
}

TEST_CASE("hostile module names and labels stay text") {
  const std::vector<std::string> labels{"*/ oops /*", "\"); \\",  "a\nb\r#error",
                                        "?\?/",       "$name {}", "\303\2517",
                                        "\00123",     "",         "%s // T-shirt/top"};
  quant::integer::Program program = small_model(std::ssize(labels), labels).program();
  for (auto& layer : program.layers) layer.name = "*/ oops /* ?\?/\n#error $name \\\n/";
  const Scratch folder;
  quant::export_c(quant::IntegerModel(program), folder.path("net"), pixels);
  folder.write("main.c", R"c(
    #include <stdio.h>
    #include "net.h"
    int main(void) {
      for (int i = 0; i < NET_LABEL_COUNT; ++i) printf("%s|", net_labels[i]);
      return net_self_test();
    }
  )c");
  std::string expected;
  for (const std::string& label : labels) expected += label + "|";
  CHECK(compile_and_run(folder) == expected);
}

TEST_CASE("the self-test notices a changed constant, and the source a header of another export") {
  const Scratch folder;
  const quant::CFiles files = quant::to_c(small_model(), "net", pixels);
  std::string source = files.source;
  source.replace(source.find(".wide = 1"), 9, ".wide = 0");
  folder.write("net.c", source);
  folder.write("net.h", files.header);
  folder.write("main.c", R"c(
    #include "net.h"
    int main(void) { return net_self_test() != NET_MISMATCH; }
  )c");
  CHECK(compile_and_run(folder).empty());

  folder.write("net.h", quant::to_c(small_model(5), "net", pixels).header);
  CHECK_FALSE(succeeds(folder, "cc -fsyntax-only net.c"));
  CHECK_THAT(folder.read("printed"), mentions("another export"));
}

TEST_CASE("export_c says what it cannot take, and writes nothing") {
  const Scratch folder;
  const auto model = small_model();
  const auto export_as = [&](const quant::CExportOptions& options,
                             const std::string& name = "net") {
    quant::export_c(model, folder.path(name), options);
  };
  CHECK_THROWS_WITH(export_as({}), mentions("inputs") && mentions("pixels"));
  CHECK_THROWS_WITH(export_as({.inputs = {CInput::indices}}), mentions("float32"));
  CHECK_THROWS_WITH(export_as({.inputs = {{CInput::codes, {0.5}}}}), mentions("only pixels"));
  CHECK_THROWS_WITH(export_as({.inputs = {{CInput::pixels, {1, 2}}}}),
                    mentions("2 values of mean"));
  CHECK_THROWS_WITH(export_as({.inputs = {{CInput::pcm, {0}, {0}}}}), mentions("positive"));
  for (const char* prefix : {"1net", "_net", "a b", "x;int y", "a\n"})
    CHECK_THROWS_WITH(export_as({.inputs = {CInput::pcm}, .prefix = prefix}), mentions("prefix"));
  for (const char* name : {"", "a\"b", "a*/", "a\nb"})
    CHECK_THROWS_WITH(export_as({.inputs = {CInput::pcm}, .prefix = "net"}, name),
                      mentions("name"));
  CHECK_THROWS_WITH(export_as(pixels, "net.c"), mentions("extension"));
  CHECK_THROWS_AS(export_as(pixels, "missing/net"), FileError);
  CHECK_THROWS_WITH(quant::to_c(small_model(1, {std::string("a\0b", 3)}), "net", pixels),
                    mentions("NUL"));

  auto partly_float = nn::sequential(nn::Linear(4, 4), nn::ReLU(), nn::Linear(4, 2));
  const auto mixed = converted(partly_float, randn({4, 4}),
                               {.overrides = {{.pattern = "2", .weight_bits = quant::unquantized}}},
                               {.allow_float = true});
  CHECK_THROWS_WITH(quant::export_c(mixed, folder.path("net"), pixels), mentions("2 (linear)"));
  CHECK(folder.names().empty());

  folder.write("net.h", "old");
  std::filesystem::create_directory(folder.path("net.c"));
  CHECK_THROWS_AS(export_as(pixels), FileError);
  CHECK(folder.read("net.h") == "old");
  CHECK(folder.names().size() == 2);
}

TEST_CASE("the arena keeps apart buffers that are alive together, and no others") {
  CHECK(quant::c::plan_arena({{4, 0, 1}, {9, 1, 2}, {3, 2, 3}, {10, 3, 4}}).size == 13);
  manual_seed(2);
  for (int trial = 0; trial < 50; ++trial) {
    std::vector<quant::c::Lifetime> buffers;
    buffers.reserve(20);
    for (int i = 0; i < 20; ++i) {
      buffers.push_back(
          {randint(1, 100, {}).item<int64_t>(), i, i + randint(0, 6, {}).item<int32_t>()});
    }
    const auto plan = quant::c::plan_arena(buffers);
    bool apart = true;
    for (int i = 0; i < 20; ++i) {
      apart &= plan.offsets[i] + buffers[i].size <= plan.size;
      for (int j = i + 1; j <= std::min(buffers[i].last, 19); ++j) {
        apart &= plan.offsets[i] + buffers[i].size <= plan.offsets[j] ||
                 plan.offsets[j] + buffers[j].size <= plan.offsets[i];
      }
    }
    CHECK(apart);
  }
}
