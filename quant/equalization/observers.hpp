#pragma once

#include <stepgrad/quant/observers/min_max.hpp>

// Multiplying a layer's input channels by `e` and dividing its weight's columns by `e` changes
// nothing in float, and can leave both with ranges that are easier to quantize.
namespace stepgrad::quant {

/// Keeps extremes by channel, of tensors with 2 to 5 axes. It has a grid once `e` is set.
class EqualizationObserver : public Observer {
 public:
  /// The extremes of each input channel.
  virtual ValueRange channel_range() const;
  /// One positive number for each input channel.
  void set_equalization_scale(const Tensor& scale) const;
  /// Throws if it has not been set.
  const Tensor& equalization_scale() const;
  void reset() override;

 protected:
  using Observer::Observer;
  void check_rank(const Tensor& x) const;
  /// Widens the extremes kept so far.
  void keep(const ValueRange& latest) const;
  ValueRange kept() const;

 private:
  nn::Buffer low_ = register_buffer("channel_min", empty({0}), nn::LoadRule::any_shape);
  nn::Buffer high_ = register_buffer("channel_max", empty({0}), nn::LoadRule::any_shape);
  nn::Buffer scale_ = register_buffer("equalization_scale", empty({0}), nn::LoadRule::any_shape);
};

/// The options of `InputEqualizationObserver`.
struct InputEqualizationOptions {
  int64_t channel_axis = 1;  ///< -1 for a Linear's input.
  /// Makes the grid from the scaled extremes. By default a MinMaxObserver with the same spec.
  nn::Child<Observer> output_observer{};
};

/// For a layer's input. Its grid is per tensor, and covers the scaled input.
class InputEqualizationObserver : public EqualizationObserver {
 public:
  explicit InputEqualizationObserver(const GridSpec& spec = {},
                                     const InputEqualizationOptions& options = {});
  Grid calculate_qparams() const override;

  nn::Child<Observer> output_observer;

 protected:
  void update(const Tensor& x, const ValueRange& range) override;

 private:
  int64_t channel_axis_;
};

/// For weights [out, in, ...]. Its grid is per output row, and covers the scaled rows; `min_val`
/// and `max_val` are the rows' extremes before scaling.
class WeightEqualizationObserver : public EqualizationObserver {
 public:
  explicit WeightEqualizationObserver(const GridSpec& spec = {.dtype = int8,
                                                              .scheme = Scheme::symmetric});
  ValueRange channel_range() const override;

 protected:
  void update(const Tensor& x, const ValueRange& range) override;
  ValueRange chosen_range() const override;
};

/// `sqrt(weight column range / input channel range)`, and 1 where that is 0 or not finite.
Tensor calculate_equalization_scale(const ValueRange& input, const ValueRange& weight);
/// The same for the ranges that two observers have seen.
Tensor calculate_equalization_scale(const InputEqualizationObserver& input,
                                    const WeightEqualizationObserver& weight);

}  // namespace stepgrad::quant
