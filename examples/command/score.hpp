#pragma once

#include <stepgrad/nn.hpp>

namespace command {

using Figures = stepgrad::nn::Named<double>;

/// Measures a model's outputs against the labels, a batch at a time.
class Score {
 public:
  explicit Score(const stepgrad::nn::Schema& schema) : schema_(schema) {}

  void add(const stepgrad::Tensor& outputs, const stepgrad::Tensor& targets);
  /// `accuracy` in percent, or `rmse`, `mae` and `r2` in the labels' units; and then `loss`.
  Figures figures() const;

 private:
  const stepgrad::nn::Schema& schema_;
  double count_ = 0, loss_ = 0, correct_ = 0, squared_error_ = 0, absolute_error_ = 0;
  std::vector<stepgrad::Tensor> targets_;  ///< Of regression.
};

/// The examples in batches of a size that suits evaluation.
stepgrad::nn::DataLoader in_batches(const stepgrad::nn::Batch& data);

Figures evaluate(const stepgrad::nn::Schema& schema, const stepgrad::nn::Batch& data,
                 stepgrad::FunctionRef<stepgrad::Tensor(const stepgrad::Tensor&)> model);

/// Scores for classes, with any axes before them joined into one.
inline stepgrad::Tensor as_rows(const stepgrad::Tensor& outputs) { return outputs.flatten(0, -2); }

/// "92.31%" or "0.1234".
std::string format_figure(const std::string& name, double value);
/// "accuracy 92.31%  loss 0.2134".
std::string to_text(const Figures& figures);

}  // namespace command
