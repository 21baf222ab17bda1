#include "command/score.hpp"

#include <fmt/format.h>

#include <cmath>

namespace command {

using namespace stepgrad;

void Score::add(const Tensor& outputs, const Tensor& targets) {
  const auto count = static_cast<double>(targets.numel());
  count_ += count;
  if (!schema_.is_regression()) {
    loss_ += nn::cross_entropy(as_rows(outputs), targets.flatten()).item() * count;
    correct_ += sum(outputs.argmax(-1) == targets).item();
    return;
  }
  loss_ += nn::mse_loss(outputs, targets).item() * count;
  targets_.push_back(schema_.unscale(targets));
  const Tensor error = schema_.unscale(outputs) - targets_.back();
  squared_error_ += sum(square(error)).item();
  absolute_error_ += sum(abs(error)).item();
}

Figures Score::figures() const {
  if (!schema_.is_regression())
    return {{"accuracy", 100 * correct_ / count_}, {"loss", loss_ / count_}};
  const double variance = var(cat(targets_), 0, {.correction = 0}).mean().item();
  return {{"rmse", std::sqrt(squared_error_ / count_)},
          {"mae", absolute_error_ / count_},
          {"r2", 1 - squared_error_ / count_ / variance},
          {"loss", loss_ / count_}};
}

nn::DataLoader in_batches(const nn::Batch& data) {
  constexpr int64_t values_in_a_batch = 1 << 17;
  const int64_t examples = values_in_a_batch * data.x.size(0) / data.x.numel();
  return {data.x, data.y, {.batch_size = std::clamp<int64_t>(examples, 1, 256)}};
}

Figures evaluate(const nn::Schema& schema, const nn::Batch& data,
                 FunctionRef<Tensor(const Tensor&)> model) {
  const NoGrad no_grad;
  Score score(schema);
  for (const auto& [x, y] : in_batches(data)) score.add(model(x), y);
  return score.figures();
}

std::string format_figure(const std::string& name, double value) {
  if (name.ends_with("accuracy")) return fmt::format("{:.2f}%", value);
  const double size = std::abs(value);
  if (size < 1e-3 || size > 1e9) return fmt::format("{:.3g}", value);
  return fmt::format("{:.{}f}", value, size < 10 ? 4 : size < 1000 ? 2 : 0);
}

std::string to_text(const Figures& figures) {
  std::string text;
  for (const auto& [name, value] : figures)
    text += fmt::format("{}{} {}", text.empty() ? "" : "  ", name, format_figure(name, value));
  return text;
}

}  // namespace command
