#pragma once

#include <stepgrad/nn/module/module.hpp>
#include <stepgrad/quant/grid/grid.hpp>

namespace stepgrad::quant {

/// Watches tensors and proposes a grid for them. As a module it returns its input, and observes
/// only in training mode.
class Observer : public nn::Module {
 public:
  explicit Observer(const GridSpec& spec);

  /// Takes in one tensor. If it holds NaN or infinity, this throws and changes nothing.
  void observe(const Tensor& x);
  /// Whether it has observed a tensor since it was made or reset.
  bool has_data() const { return min_val->numel() > 0; }
  /// The grid for what has been seen. Throws if that is nothing.
  virtual Grid calculate_qparams() const;
  /// Forgets what has been seen.
  virtual void reset();
  /// Whether the grid depends on the last tensor alone.
  virtual bool is_memoryless() const { return false; }
  /// While set, every tensor counts alike, however early it came. `calibrate` sets it.
  void set_calibrating(bool calibrating) { calibrating_ = calibrating; }
  bool is_calibrating() const { return calibrating_; }

  /// The kind of grid that it proposes.
  const GridSpec& spec() const { return spec_; }
  Tensor forward(const Tensor& x) override;
  std::string extra_repr() const override { return to_string(spec_); }

  /// The range so far, one element for each slice; empty before the first tensor.
  nn::Buffer min_val, max_val;

 protected:
  /// Takes in a finite, non-empty `x`, whose extremes are `range`.
  virtual void update(const Tensor& x, const ValueRange& range) = 0;
  /// The values that the grid should cover.
  virtual ValueRange chosen_range() const { return {min_val, max_val}; }

  /// Makes the range so far cover `range` too.
  void widen(const ValueRange& range);
  /// Moves the range so far this share of the way to `range`, or starts there.
  void move_towards(const ValueRange& range, double share);

 private:
  GridSpec spec_;
  bool calibrating_ = false;
};

}  // namespace stepgrad::quant
