#pragma once

#include <stepgrad/quant.hpp>

#include "support/scratch.hpp"
#include "support/testing.hpp"

namespace stepgrad::testing {

/// Four classes of 2x4x4 images that a small network learns in a few dozen steps.
struct SmallTask {
  SmallTask() {
    manual_seed(0);
    y = randint(0, 4, {64});
    x = index_select(randn({4, 2, 4, 4}), 0, y) + randn({64, 2, 4, 4}) * 0.7;
  }

  static nn::Sequential model() {
    return nn::sequential(nn::Conv2d(2, 6, 3), nn::BatchNorm2d(6), nn::ReLU(), nn::Flatten(),
                          nn::Linear(24, 19), nn::ReLU(), nn::Linear(19, 4));
  }
  nn::Sequential prepared(const quant::PrepareOptions& options) const {
    nn::Sequential result = model();
    quant::prepare(result, x, options);
    return result;
  }

  void train(nn::Module& model, nn::Optimizer& optimizer, int steps) const {
    for (model.train(); steps > 0; --steps) {
      optimizer.zero_grad();
      (nn::cross_entropy(model(x), y) + quant::penalty(model)).backward();
      optimizer.step();
    }
  }
  void train(nn::Module& model, int steps = 60) const {
    nn::Adam optimizer(model.parameters(), {.lr = 0.02});
    train(model, optimizer, steps);
  }
  double accuracy(nn::Module& model) const {
    return mean((argmax(model.eval()(x), 1) == y).to(float64)).item();
  }

  /// Checks that a model with these options learns the task, and that a run which is resumed from a
  /// checkpoint ends in the same bits. Returns the trained model, in evaluation mode.
  nn::Sequential check_trains_and_resumes(const quant::PrepareOptions& options) const {
    const Scratch scratch;
    const auto run = [&](bool resumes) {
      nn::Sequential model = prepared(options);
      nn::Adam optimizer(model.parameters(), {.lr = 0.02});
      const nn::Checkpoint checkpoint{{"model", model}, {"optimizer", optimizer}};
      if (resumes) {
        checkpoint.load(scratch.path("run"));
      } else {
        train(model, optimizer, 30);
        checkpoint.save(scratch.path("run"));
      }
      train(model, optimizer, 30);
      return model;
    };
    nn::Sequential whole = run(false);
    nn::Sequential resumed = run(true);
    CHECK(accuracy(whole) > 0.9);
    check_equal(resumed.eval()(x), whole(x));
    check_equal(nn::clone(whole)(x), whole(x));
    return whole;
  }

  Tensor x, y;
};

}  // namespace stepgrad::testing
