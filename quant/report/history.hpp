#pragma once

#include <stepgrad/nn/module/module.hpp>
#include <stepgrad/nn/state/archive.hpp>

namespace stepgrad::quant {

/// Numbers over the course of training, for the report. It can be a part of a checkpoint.
class History : public nn::Stateful {
 public:
  struct Curve {
    std::string metric, name;
    std::vector<double> steps{}, values{};
  };
  /// The metric under which `add_scales` records, with each quantizer's path as the name.
  static constexpr const char* scale_metric = "quantizer scale";

  /// `add("loss", "train", step, 0.3)`. The curves of one metric share a chart. Steps may be in any
  /// unit, such as epochs.
  void add(const std::string& metric, const std::string& name, double step, double value);
  /// Adds the mean scale of each quantizer that has a grid. A float model has none.
  void add_scales(nn::Module& model, double step);

  /// In the order of their first points.
  std::vector<Curve> curves() const;

  void list_state(nn::Archive& archive) override;

 private:
  std::vector<std::string> keys_;  ///< The metric and the name of each curve, in turn.
  std::vector<double> points_;     ///< The curve, the step and the value of each point, in turn.
  Tensor stored_keys_, stored_points_;
};

}  // namespace stepgrad::quant
