#pragma once

#include <stepgrad/nn.hpp>

namespace demo {

/// Images are [count, 1, 28, 28], in [0, 1].
struct Dataset {
  stepgrad::nn::Batch train, held_out;
};

/// `held_out` is the test set. With `validation` it is the last sixth of the training images
/// (10,000 of them) instead, and the test files are not opened.
Dataset load_fashion_mnist(const std::string& folder, bool validation);

}  // namespace demo
