#pragma once

#include <functional>
#include <stepgrad/quant.hpp>

namespace stepgrad::zoo {

/// A reference model with the batches that benchmarks feed it.
struct Workload {
  std::string name;
  std::function<nn::Child<nn::Module>()> make_model;
  int64_t batch_size;
  Shape example_shape;  ///< Without the batch axis.
  int64_t classes;
  bool takes_tokens = false;  ///< Then inputs are classes too, and each has its own label.
  std::vector<quant::Override> overrides{};  ///< What stays in float.

  nn::Batch random_batch(int64_t size) const;
  Tensor loss(const Tensor& logits, const Tensor& labels) const;
};

const std::vector<Workload>& workloads();
const Workload& workload(std::string_view name);

}  // namespace stepgrad::zoo
