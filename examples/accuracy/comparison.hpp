#pragma once

#include "accuracy/training.hpp"

namespace accuracy {

/// Trains `recipe` with each method at 1 to 4 bits. Prints a Markdown table as it goes, and returns
/// the plot of accuracy against size.
stepgrad::quant::Chart compare_methods(Recipe recipe, const stepgrad::nn::Batch& data,
                                       const stepgrad::nn::Batch& held_out,
                                       const std::vector<uint64_t>& seeds);

}  // namespace accuracy
