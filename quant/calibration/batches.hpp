#pragma once

#include <stepgrad/nn/data/loader.hpp>
#include <stepgrad/quant/prepare/prepare.hpp>

namespace stepgrad::quant {

/// Inputs for a model, without labels: one batch, a list of them, `loader`, or `{loader, 16}` for
/// the first 16 of a pass. A loader stays where it is.
class Batches {
 public:
  Batches(const Tensor& batch) : Batches(std::vector<Tensor>{batch}) {}
  Batches(std::initializer_list<Tensor> batches) : list_(batches.begin(), batches.end()) {}
  Batches(const std::vector<Tensor>& batches) : list_(batches.begin(), batches.end()) {}
  /// For a model with several inputs.
  Batches(std::vector<Example> batches) : list_(std::move(batches)) {}
  Batches(const nn::DataLoader& loader, int64_t max_batches = INT64_MAX)
      : loader_(loader), max_batches_(max_batches) {}

  /// Visits those that are not empty. If there are none, it throws an error that names `op`.
  void for_each(const char* op, FunctionRef<void(const Example&)> visit) const;

 private:
  std::vector<Example> list_;
  std::optional<nn::DataLoader> loader_;
  int64_t max_batches_ = 0;
};

}  // namespace stepgrad::quant
