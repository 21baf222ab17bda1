#include "course.hpp"

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <numbers>

namespace course {

void seed_from(int argc, char** argv) {
  const char* text = argc > 1 ? argv[1] : "0";
  const char* end = text + std::strlen(text);
  uint64_t seed = 0;
  const auto parsed = std::from_chars(text, end, seed);
  if (argc > 2 || parsed.ec != std::errc() || parsed.ptr != end) {
    std::fprintf(stderr, "usage: %s [SEED], where SEED is a whole number from 0\n", argv[0]);
    std::exit(2);
  }
  manual_seed(seed);
}

nn::Batch spirals(int64_t count) {
  const Tensor arm = randint(0, 3, {count});
  const Tensor radius = 0.1 + 0.85 * rand({count});
  const Tensor turns = arm.to(float32) / 3 + 1.2 * radius + 0.025 * randn({count});
  const Tensor angle = 2 * std::numbers::pi * turns;
  return {stack({radius * cos(angle), radius * sin(angle)}, 1), arm};
}

void draw_spirals(const nn::Batch& data, const std::string& path) {
  quant::Chart chart{.title = "Which arm is a point on?", .width = 440, .height = 460};
  for (int arm = 0; arm < 3; ++arm) {
    const Tensor x = masked_fill(data.x.select(1, 0), data.y != arm, NAN);  // Charts skip NaN.
    chart.series.push_back(
        series("arm " + std::to_string(arm), x, data.x.select(1, 1), quant::Mark::points));
  }
  quant::save_svg(chart, path);
}

nn::Sequential make_mlp() {
  nn::Sequential model;  // One statement a layer, so every compiler draws weights in this order.
  model.append(nn::Linear(2, 32));
  model.append(nn::ReLU());
  model.append(nn::Linear(32, 32));
  model.append(nn::ReLU());
  model.append(nn::Linear(32, 3));
  return model;
}

void train(nn::Module& model, const nn::Batch& data) {
  const int64_t epochs = 60;
  nn::DataLoader loader(data.x, data.y, {.batch_size = 128, .shuffle = true});
  nn::Adam optimizer(model.parameters(), {.lr = 0.02});
  nn::CosineAnnealingLR schedule(optimizer, epochs * loader.size());
  model.train();
  while (loader.epoch() < epochs) {
    for (const auto& [x, y] : loader) {
      optimizer.zero_grad();
      nn::cross_entropy(model(x), y).backward();
      optimizer.step();
      schedule.step();
    }
  }
}

double accuracy(nn::Module& model, const nn::Batch& data) {
  const NoGrad no_grad;
  return 100 * mean((model.eval()(data.x).argmax(1) == data.y).to(float32)).item();
}

double mean_squared_error(const Tensor& a, const Tensor& b) { return nn::mse_loss(a, b).item(); }

quant::Series series(const std::string& name, const Tensor& x, const Tensor& y, quant::Mark mark) {
  return {.name = name, .x = x.to_vector<double>(), .y = y.to_vector<double>(), .mark = mark};
}

int conclude(std::initializer_list<Claim> claims) {
  int status = EXIT_SUCCESS;
  std::printf("\n");
  for (const Claim& claim : claims) {
    std::printf("%s %s\n", claim.holds ? "[holds]" : "[FAILS]", claim.text);
    if (!claim.holds) status = EXIT_FAILURE;
  }
  return status;
}

}  // namespace course
