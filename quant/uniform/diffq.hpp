#pragma once

#include <stepgrad/quant/prepare/options.hpp>
#include <stepgrad/quant/uniform/quantized_state.hpp>

namespace stepgrad::quant {

enum class Noise {
  gaussian,  ///< N(0, 1) / 2 steps.
  uniform,   ///< U(-1/2, 1/2) steps.
};

struct DiffQOptions {
  double size_penalty = 0;  ///< What `quant::penalty` adds to the loss for each MiB.
  /// Weights in a row that share a width. With 0 the whole tensor has one, and its levels are a
  /// grid that holds 0, so that it converts.
  int64_t group_size = 0;
  int min_bits = 2, max_bits = 15;
  Noise noise = Noise::gaussian;
  /// Multiplies the logits, so that Adam moves the widths this many times as fast as it would.
  double speed = 1;
};

/// Learns a weight's widths (DiffQ, Défossez et al. 2021). Training adds noise of the size of one
/// level in place of rounding, which makes the loss differentiable in them. In evaluation, and
/// wherever gradients are off, it rounds the widths and then the weight, between its extremes.
class DiffQFakeQuantize : public Quantizer {
 public:
  /// The widths start at `target.bits`, but a quarter of a bit within their bounds.
  explicit DiffQFakeQuantize(const Target& target, const DiffQOptions& options = {});

  /// `min_bits + sigmoid(speed * logits) * (max_bits - min_bits)`, one for each group.
  Tensor widths() const;
  /// `stored_bits` with the widths as they are before rounding, and differentiable in them.
  Tensor size_in_bits() const { return size_at(widths()); }
  /// Adds the weight to a state, packed at its widths.
  void store(QuantizedState& state, const std::string& name, const Tensor& weight) const;

  /// That of the last weight that it was given. Throws if it has groups.
  Grid grid() const override;
  double bits() const override;
  int64_t stored_bits(const Shape& shape) const override;
  Tensor penalty(const Tensor& weight) const override;
  std::string method() const override { return "diffq"; }
  std::string extra_repr() const override;

  nn::Parameter logits;

 protected:
  Tensor apply(const Tensor& x) override;

 private:
  Tensor whole_widths() const;
  Tensor level_bits(const Tensor& some_widths) const;
  Tensor size_at(const Tensor& some_widths) const;
  Grid grid_over(const ValueRange& range) const;
  Tensor with_noise(const Tensor& x) const;

  DiffQOptions options_;
  Shape shape_;
  int64_t group_;
  ValueRange last_range_;
};

/// A recipe for weights.
QuantizerFactory diffq(const DiffQOptions& options = {});

/// A prepared model's state, for `restore_quantized_state` to load into the same model without
/// quantizers. Weights are as evaluation uses them: DiffQ's packed at their learned widths, others
/// in float32. The state of the quantizers, and so any grid of an activation, is left out.
QuantizedState quantized_state(nn::Module& model);

}  // namespace stepgrad::quant
