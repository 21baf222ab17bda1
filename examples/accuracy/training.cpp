#include "accuracy/training.hpp"

namespace accuracy {

using namespace stepgrad;

namespace {

constexpr int64_t large_batch = 500;
constexpr int64_t reestimated_images = 10000;

Tensor as_input(const Recipe& recipe, const Tensor& images) {
  return recipe.signed_pixels ? images * 2 - 1 : images;
}

void fit(nn::Module& model, const Recipe& recipe, const nn::Batch& data) {
  const auto transform = [&](const Tensor& x) {
    return as_input(recipe, recipe.shift > 0 ? nn::random_crop(x, x.size(-1), recipe.shift) : x);
  };
  nn::DataLoader loader(data.x, data.y,
                        {.batch_size = recipe.batch_size, .shuffle = true, .transform = transform});
  nn::Adam optimizer(model.parameters(), {.lr = recipe.lr});
  nn::CosineAnnealingLR schedule(optimizer, recipe.epochs * loader.size());
  while (loader.epoch() < recipe.epochs) {
    for (const auto& [x, y] : loader) {
      optimizer.zero_grad();
      nn::cross_entropy(model(x), y).backward();
      optimizer.step();
      schedule.step();
    }
  }
}

Tensor predict(auto& model, const Tensor& images) {
  const NoGrad no_grad;
  std::vector<Tensor> logits;
  for (const Tensor& batch : split(images, large_batch)) logits.push_back(model(batch));
  return cat(logits);
}

}  // namespace

Trained train(const Recipe& recipe, const nn::Batch& data, const nn::Batch& held_out,
              uint64_t seed) {
  manual_seed(seed);
  nn::Sequential model = recipe.model();
  const Tensor sample = as_input(recipe, data.x.slice(0, {.stop = reestimated_images}));
  if (recipe.quantization)
    quant::prepare(model, sample.slice(0, {.stop = 2}), *recipe.quantization);
  fit(model, recipe, data);
  if (recipe.reestimate) quant::reestimate_batch_norm(model, split(sample, large_batch));

  Trained result{};
  const Tensor images = as_input(recipe, held_out.x);
  if (recipe.quantization) {
    const quant::IntegerModel& integer = result.integer.emplace(quant::convert(model));
    result.logits = predict(integer, images);
    result.bytes = integer.file_size();
  } else {
    result.logits = predict(model.eval(), images);
    for (const Tensor& parameter : model.parameters()) result.bytes += parameter.nbytes();
  }
  result.accuracy = 100 * mean((argmax(result.logits, 1) == held_out.y).to(float64)).item();
  return result;
}

}  // namespace accuracy
