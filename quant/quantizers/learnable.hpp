#pragma once

#include <stepgrad/quant/observers/mse.hpp>
#include <stepgrad/quant/quantizers/quantizer.hpp>

namespace stepgrad::quant {

struct LearnableOptions {
  int64_t channels = 1;          ///< How many scales the grid has.
  int64_t warmup_batches = 1;    ///< It estimates on this many, then learns; with 0, until told.
  bool learn_zero_point = true;  ///< A symmetric grid never does.
  bool use_grad_scaling =
      false;  ///< Multiplies the grid's gradients by 1 / sqrt(numel * quant_max).
};

/// Scale and zero point are parameters (LSQ, Esser et al. 2020). It is either estimating, when its
/// observer sets them, or learning, when their gradients do.
class LearnableFakeQuantize : public Quantizer {
 public:
  explicit LearnableFakeQuantize(const nn::Child<Observer>& observer = MseObserver(),
                                 const LearnableOptions& options = {});

  /// Estimates until told to learn.
  void enable_static_estimate() const;
  /// With `false`, the grid stays as it is.
  void enable_param_learning(bool enabled = true) const;
  bool is_learning() const;
  /// Starts learning from these values, without data.
  void set_grid(const Tensor& new_scale, const Tensor& new_zero_point) const;

  Grid grid() const override;
  std::string method() const override { return "learned"; }
  void begin_calibration() override;
  void end_calibration() override { enable_param_learning(); }

  nn::Child<Observer> observer;
  nn::Parameter scale, zero_point;

 protected:
  void adapt(const Tensor& x) override;
  Tensor apply(const Tensor& x) override;
  /// The scale that the grid gets, with its gradient. By default, the parameter itself.
  virtual Tensor scale_in_use() const { return scale; }

 private:
  Grid grid_with(const Tensor& some_scale, const Tensor& some_zero_point) const;
  void assign(const Grid& grid) const;

  LearnableOptions options_;
  nn::Buffer learning_enabled_, has_grid_, warmup_left_;
};

}  // namespace stepgrad::quant
