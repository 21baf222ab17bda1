#pragma once

#include <stepgrad/nn/module/module.hpp>
#include <stepgrad/quant/grid/grid.hpp>

namespace stepgrad::quant {

/// A module that moves a tensor onto a grid. A method of your own overrides `grid`, and `adapt` or
/// `apply` as it needs; if `apply` ends in `fake_quantize`, it converts like any other.
///
/// A tensor is first observed, in training mode only, and then quantized. Each step has a switch,
/// and both are saved with the state.
class Quantizer : public nn::Module {
 public:
  explicit Quantizer(const GridSpec& spec);

  Tensor forward(const Tensor& x) final;

  /// The grid in use, without gradients. Throws if there is none yet.
  virtual Grid grid() const = 0;
  /// The kind of grid that it uses.
  const GridSpec& spec() const { return spec_; }
  /// How the grid is found, in a word or two, for `summary`.
  virtual std::string method() const { return type_name(); }

  /// The bits of one element; their mean, if they differ.
  virtual double bits() const { return spec_.range().bits(); }
  /// The bits that a tensor of this shape takes when packed, with its scales and zero points.
  virtual int64_t stored_bits(const Shape& shape) const;

  /// A term for `quant::penalty` to add to the loss, or `{}`. `weight` is the float parameter that
  /// `prepare` gave this quantizer, and is undefined for an activation.
  virtual Tensor penalty(const Tensor& /*weight*/) const { return {}; }
  /// For a method with a schedule: the share of training that is done.
  virtual void set_progress(double /*progress*/) {}

  /// Forgets what was observed, and observes from now on, whatever the method would do by itself.
  virtual void begin_calibration() { enable_observer(); }
  /// Keeps what was observed, as the start of training.
  virtual void end_calibration() {}

  /// Sets whether it observes in training.
  void enable_observer(bool enabled = true) const { observer_enabled_->fill_(enabled); }
  /// Sets whether it rounds. If not, it returns its input.
  void enable_fake_quant(bool enabled = true) const { fake_quant_enabled_->fill_(enabled); }
  bool observer_enabled() const { return *observer_enabled_->data<uint8_t>() != 0; }
  bool fake_quant_enabled() const { return *fake_quant_enabled_->data<uint8_t>() != 0; }

  /// Whether `x` is what the last call returned.
  bool produced(const Tensor& x) const { return x.id() == last_result_; }
  std::string extra_repr() const override { return to_string(spec_); }

 protected:
  /// Learns from `x`. It runs without gradients, and if it throws it must have changed nothing.
  virtual void adapt(const Tensor& /*x*/) {}
  /// Quantizes `x`: by default, `fake_quantize` on `grid()`.
  virtual Tensor apply(const Tensor& x);
  /// Throws the error for a quantizer that is used before it has seen data.
  static void require_data(bool has_data);

 private:
  GridSpec spec_;
  nn::Buffer observer_enabled_, fake_quant_enabled_;
  uint64_t last_result_ = 0;
};

/// Every quantizer in a model, by path.
nn::Named<Quantizer*> named_quantizers(nn::Module& model);
/// Calls `enable_observer` on every quantizer in a model.
void enable_observers(nn::Module& model, bool enabled = true);
/// Calls `enable_fake_quant` on every quantizer in a model.
void enable_fake_quant(nn::Module& model, bool enabled = true);

}  // namespace stepgrad::quant
