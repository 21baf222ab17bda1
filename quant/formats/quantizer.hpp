#pragma once

#include <stepgrad/quant/formats/format.hpp>
#include <stepgrad/quant/prepare/options.hpp>

namespace stepgrad::quant {

/// Simulates a format in float32. Scales come from each tensor as it arrives, so it needs no
/// calibration. A row is an output channel of a weight, a token of a [batch, tokens, width]
/// activation, or else a whole example, with its channels last.
class FormatFakeQuantize : public Quantizer {
 public:
  /// `channel_axis` is set for a weight.
  explicit FormatFakeQuantize(Format format, std::optional<int64_t> channel_axis = {});

  const Format& format() const { return format_; }
  /// Always throws.
  Grid grid() const override;
  int64_t stored_bits(const Shape& shape) const override;
  std::string method() const override { return format_.name; }
  std::string extra_repr() const override;

 protected:
  Tensor apply(const Tensor& x) override;

 private:
  /// The order of the axes in which rows are contiguous, and the length of one.
  std::pair<Shape, int64_t> rows_of(const Shape& shape) const;

  Format format_;
};

/// A recipe for weights or activations. The width is the format's, whatever the options say.
QuantizerFactory simulated(const Format& format);

}  // namespace stepgrad::quant
