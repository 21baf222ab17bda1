#pragma once

#include <functional>
#include <map>
#include <stepgrad/quant.hpp>

namespace bench {

using Inputs = const std::vector<stepgrad::Tensor>&;
using Integers = const stepgrad::Shape&;

/// What is timed. `call` returns its first result, or nothing.
struct Subject {
  std::function<stepgrad::Tensor()> call;
  std::vector<stepgrad::nn::Trainable> parameters{};
};

// By the names in sweep_cases.py, which gives the tensors `x` and the integers `n`.
using OpTable = std::map<std::string, stepgrad::Tensor (*)(Inputs x, Integers n)>;
using SubjectTable = std::map<std::string, Subject (*)(Inputs x, Integers n)>;

OpTable op_table();
/// Layers, optimizers, observers, and whatever else has to be set up first.
SubjectTable subject_table();

}  // namespace bench
