// Exports models for check_onnx.py, each beside a file of what the integer model computes.
#include <fmt/format.h>

#include "support/onnx_cases.hpp"
#include "zoo/models.hpp"

using namespace stepgrad;

namespace {

constexpr int64_t training_steps = 800;

void write_case(const std::string& stem, const quant::IntegerModel& model,
                const std::function<Tensor(int64_t batch)>& inputs) {
  quant::export_onnx(model, stem + ".onnx");
  const auto& program = model.program();
  TensorFile file;
  for (const int64_t batch : {1, 2, 7}) {
    const Tensor x = inputs(batch);
    const std::vector<Tensor> values = model.capture({x});
    file.tensors.merge({{"input", x}, {"output", values[program.output]}},
                       fmt::format("{}/", batch));
    for (size_t i = 0; i < values.size(); ++i) {
      if (program.values[i].dtype != uint8) continue;
      file.tensors.set(fmt::format("{}/codes_{}", batch, i), values[i]);
    }
  }
  const auto& last = program.values[program.layers.back().inputs.at(0)];
  file.metadata = {{"step", fmt::format("{}", last.dtype == int32 ? last.scale : 0)}};
  save_safetensors(stem + ".safetensors", file);
}

void write_cases(const std::string& folder, int random_models) {
  for (const auto& [name, make] : testing::onnx_cases()) {
    manual_seed(0);
    testing::OnnxCase made = make();
    write_case(fmt::format("{}/{}", folder, name), made.convert(), made.inputs);
  }
  for (int seed = 0; seed < random_models; ++seed) {
    testing::RandomModel made = testing::random_model(seed);
    write_case(fmt::format("{}/random_{}", folder, seed), quant::convert(made.model),
               [&](int64_t batch) { return made.inputs(batch, batch); });
  }
}

nn::Batch read_images(const std::string& prefix) {
  return {nn::convert_image_dtype(read_idx(prefix + "-images-idx3-ubyte.gz")).unsqueeze(1),
          read_idx(prefix + "-labels-idx1-ubyte.gz")};
}

void train(nn::Module& model, const nn::Batch& data) {
  nn::DataLoader loader(data.x, data.y, {.batch_size = 64, .shuffle = true});
  nn::Adam optimizer(model.parameters(), {.lr = 2e-3});
  nn::CosineAnnealingLR schedule(optimizer, training_steps);
  for (int64_t step = 0; step < training_steps;) {
    for (const auto& [x, y] : loader) {
      if (step++ == training_steps) break;
      optimizer.zero_grad();
      nn::cross_entropy(model(x), y).backward();
      optimizer.step();
      schedule.step();
    }
  }
}

void write_cnn(const std::string& stem, const std::string& data, int bits,
               const std::string& state) {
  manual_seed(0);
  const nn::Batch train_set = read_images(data + "/train");
  nn::Sequential model = zoo::cnn();
  quant::prepare(model, train_set.x.narrow(0, 0, 64),
                 {.weight_bits = bits, .activation_bits = bits});
  if (state.empty()) {
    train(model, train_set);
  } else {
    nn::load(model, state);
  }
  const quant::IntegerModel converted = quant::convert(model);
  quant::export_onnx(converted, stem + ".onnx");
  const auto [x, y] = read_images(data + "/t10k");
  save_safetensors(stem + ".safetensors", {{{"input", x}, {"output", converted(x)}, {"label", y}}});
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 3 && words[0] == "cases") {
    write_cases(words[1], std::stoi(words[2]));
  } else if ((words.size() == 4 || words.size() == 5) && words[0] == "cnn") {
    write_cnn(words[1], words[2], std::stoi(words[3]), words.size() == 5 ? words[4] : "");
  } else {
    throw Error("usage: write_onnx cases FOLDER RANDOM_MODELS | cnn STEM DATA BITS [STATE]");
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
