#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/report/history.hpp>
#include <stepgrad/quant/report/statistics.hpp>

namespace stepgrad::quant {

void History::add(const std::string& metric, const std::string& name, double step, double value) {
  STEPGRAD_CHECK((metric + name).find('\0') == std::string::npos, ValueError,
                 "History::add: a name holds a zero byte, expected text");
  size_t curve = 0;
  while (2 * curve < keys_.size() && (keys_[2 * curve] != metric || keys_[2 * curve + 1] != name))
    ++curve;
  if (2 * curve == keys_.size()) keys_.insert(keys_.end(), {metric, name});
  points_.insert(points_.end(), {static_cast<double>(curve), step, value});
}

void History::add_scales(nn::Module& model, double step) {
  const Unobserved unobserved;
  for (const auto& [path, quantizer] : named_quantizers(model)) {
    if (const auto grid = grid_if_any(*quantizer))
      add(scale_metric, path, step, grid->scale.mean().item());
  }
}

std::vector<History::Curve> History::curves() const {
  std::vector<Curve> result;
  for (size_t i = 0; i < keys_.size(); i += 2) result.push_back({keys_[i], keys_[i + 1]});
  for (size_t i = 0; i < points_.size(); i += 3) {
    STEPGRAD_CHECK(i + 3 <= points_.size() && points_[i] >= 0 &&
                       points_[i] < static_cast<double>(result.size()),
                   ValueError,
                   "History: point {} belongs to no curve; the state that was loaded is damaged",
                   i / 3);
    Curve& curve = result[static_cast<size_t>(points_[i])];
    curve.steps.push_back(points_[i + 1]);
    curve.values.push_back(points_[i + 2]);
  }
  return result;
}

void History::list_state(nn::Archive& archive) {
  std::vector<uint8_t> bytes;
  for (const std::string& key : keys_) {
    bytes.insert(bytes.end(), key.begin(), key.end());
    bytes.push_back(0);
  }
  stored_keys_ = tensor(bytes);
  stored_points_ = tensor(points_);
  archive.setting("version", 1);
  archive.tensor("keys", stored_keys_, nn::LoadRule::any_shape);
  archive.tensor("points", stored_points_, nn::LoadRule::any_shape);
  archive.after_load([this] {
    keys_ = {""};
    for (const uint8_t byte : stored_keys_.to_vector<uint8_t>()) {
      if (byte == 0) {
        keys_.emplace_back();
      } else {
        keys_.back() += static_cast<char>(byte);
      }
    }
    keys_.resize((keys_.size() - 1) / 2 * 2);  // Whole pairs, without what follows the last zero.
    points_ = stored_points_.to_vector<double>();
  });
}

}  // namespace stepgrad::quant
