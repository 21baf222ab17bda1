#pragma once

#include <stepgrad/nn.hpp>

namespace accuracy {

/// Measures whether distillation, oscillation control, DiffQ and mixed precision help, and prints
/// the Markdown table of docs/research.md. The last sixth of `data` chooses each method's setting,
/// and only that setting's accuracy on `held_out` is given.
void compare_research_methods(const stepgrad::nn::Batch& data, const stepgrad::nn::Batch& held_out,
                              const std::vector<uint64_t>& seeds, int64_t epochs);

}  // namespace accuracy
