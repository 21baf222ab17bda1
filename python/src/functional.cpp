// stepgrad.nn.functional.
#include <stepgrad/core/ops/in_place.hpp>
#include <stepgrad/nn/data/augment.hpp>
#include <stepgrad/nn/data/samples.hpp>
#include <stepgrad/nn/functional.hpp>
#include <stepgrad/nn/losses/distillation.hpp>

#include "bindings.hpp"

namespace stepgrad::python {
namespace {

nn::Reduction reduction_from(const std::string& name) {
  using enum nn::Reduction;
  return choose<nn::Reduction>(
      "reduction", name, {{"mean", mean}, {"sum", sum}, {"none", none}, {"batchmean", batchmean}});
}

template <int axes>
void bind_windows(nb::module_& module) {
  const auto name = [](const char* stem) { return fmt::format("{}{}d", stem, axes); };
  module
      .def(
          name("conv").c_str(),
          +[](const Tensor& x, const Tensor& weight, const Maybe& bias, const Sizes& stride,
              const Sizes& padding, const Sizes& dilation, int64_t groups) {
            return Convolve<axes, false>()(x, weight, bias, {stride, padding, 0, dilation, groups});
          },
          "input"_a, "weight"_a, "bias"_a = nb::none(), "stride"_a = 1, "padding"_a = 0,
          "dilation"_a = 1, "groups"_a = 1, unlocked,
          "A convolution. Fake-quantized operands run on the int8 kernel.")
      .def(
          name("conv_transpose").c_str(),
          +[](const Tensor& x, const Tensor& weight, const Maybe& bias, const Sizes& stride,
              const Sizes& padding, const Sizes& output_padding, int64_t groups,
              const Sizes& dilation) {
            return Convolve<axes, true>()(x, weight, bias,
                                          {stride, padding, output_padding, dilation, groups});
          },
          "input"_a, "weight"_a, "bias"_a = nb::none(), "stride"_a = 1, "padding"_a = 0,
          "output_padding"_a = 0, "groups"_a = 1, "dilation"_a = 1, unlocked,
          "A transposed convolution.")
      .def(
          name("max_pool").c_str(),
          +[](const Tensor& x, const Sizes& kernel_size, const Sizes& stride, const Sizes& padding,
              const Sizes& dilation, bool ceil_mode) {
            return pool(Pool::max, axes, x, kernel_size, {stride, padding, dilation, ceil_mode});
          },
          "input"_a, "kernel_size"_a, "stride"_a = nb::none(), "padding"_a = 0, "dilation"_a = 1,
          "ceil_mode"_a = false, unlocked, "The largest element of each window.")
      .def(
          name("avg_pool").c_str(),
          +[](const Tensor& x, const Sizes& kernel_size, const Sizes& stride, const Sizes& padding,
              bool ceil_mode, bool count_include_pad) {
            return pool(Pool::avg, axes, x, kernel_size,
                        {stride, padding, 1, ceil_mode, count_include_pad});
          },
          "input"_a, "kernel_size"_a, "stride"_a = nb::none(), "padding"_a = 0,
          "ceil_mode"_a = false, "count_include_pad"_a = true, unlocked, "The mean of each window.")
      .def(
          name("adaptive_max_pool").c_str(),
          +[](const Tensor& x, const Sizes& size) {
            return adaptive_pool(Pool::max, axes, x, size);
          },
          "input"_a, "output_size"_a, unlocked, "Max pooling to a given size.")
      .def(
          name("adaptive_avg_pool").c_str(),
          +[](const Tensor& x, const Sizes& size) {
            return adaptive_pool(Pool::avg, axes, x, size);
          },
          "input"_a, "output_size"_a, unlocked, "Average pooling to a given size.");
}

/// With `inplace`, the input takes the result, as in PyTorch.
template <class... Arguments, class... Extra>
void def_activation(nb::module_& module, const char* name,
                    Tensor (*function)(const Tensor&, Arguments...), const Extra&... extra) {
  module.def(
      name,
      [name, function](const Tensor& x, Arguments... arguments, bool inplace) {
        if (!inplace) return function(x, arguments...);
        check_no_copied_view(x);
        apply_in_place(name, x, [&](const Tensor& old) { return function(old, arguments...); });
        return x;
      },
      "input"_a, extra..., "inplace"_a = false, unlocked);
}

void bind_activations(nb::module_& module) {
  def_activation(module, "relu", relu, "Each element, or 0 if it is negative.");
  def_activation(module, "relu6", relu6, "Each element, moved into [0, 6].");
  def_activation(module, "silu", silu, "input * sigmoid(input).");
  def_activation(module, "hardtanh", hardtanh, "min_val"_a = -1, "max_val"_a = 1,
                 "Each element, moved within bounds.");
  def_activation(module, "leaky_relu", leaky_relu, "negative_slope"_a = 0.01,
                 "Each element, times a slope if it is negative.");
  def_activation(module, "dropout", nn::dropout, "p"_a = 0.5, "training"_a = true,
                 "In training, zeroes elements with probability `p` and scales up the rest.");
  module
      .def(
          "gelu", [](const Tensor& x, const std::string& kind) { return gelu(x, kind); }, "input"_a,
          "approximate"_a = "none", unlocked, "The input times its normal probability.")
      .def("softplus", softplus, "input"_a, "beta"_a = 1, "threshold"_a = 20, unlocked,
           "log(1 + exp(beta input)) / beta.");
}

void bind_norms(nb::module_& module) {
  const auto weight = "weight"_a = nb::none(), bias = "bias"_a = nb::none();
  module
      .def(
          "batch_norm",
          [](const Tensor& x, const Maybe& mean, const Maybe& var, const Maybe& gain,
             const Maybe& shift, bool training, double momentum,
             double eps) { return batch_norm(x, mean, var, gain, shift, training, momentum, eps); },
          "input"_a, "running_mean"_a.none(), "running_var"_a.none(), weight, bias,
          "training"_a = false, "momentum"_a = 0.1, "eps"_a = 1e-5, unlocked,
          "Normalizes each channel over the batch.")
      .def(
          "layer_norm",
          [](const Tensor& x, const Sizes& shape, const Maybe& gain, const Maybe& shift,
             double eps) { return layer_norm(x, shape, gain, shift, eps); },
          "input"_a, "normalized_shape"_a, weight, bias, "eps"_a = 1e-5, unlocked,
          "Normalizes over the last axes.")
      .def(
          "rms_norm",
          [](const Tensor& x, const Sizes& shape, const Maybe& gain, std::optional<double> eps) {
            return rms_norm(x, shape, gain, eps);
          },
          "input"_a, "normalized_shape"_a, weight, "eps"_a = nb::none(), unlocked,
          "Divides by the root mean square over the last axes.")
      .def(
          "group_norm",
          [](const Tensor& x, int64_t groups, const Maybe& gain, const Maybe& shift, double eps) {
            return group_norm(x, groups, gain, shift, eps);
          },
          "input"_a, "num_groups"_a, weight, bias, "eps"_a = 1e-5, unlocked,
          "Normalizes each group of an example's channels.")
      .def(
          "instance_norm",
          [](const Tensor& x, const Maybe& gain, const Maybe& shift, double eps) {
            return instance_norm(x, gain, shift, eps);
          },
          "input"_a, nb::kw_only(), weight, bias, "eps"_a = 1e-5, unlocked,
          "Normalizes each channel of each example.");
}

void bind_losses(nb::module_& module) {
  using Name = const std::string&;
  const auto weight = "weight"_a = nb::none();
  const auto reduction = "reduction"_a = "mean";
  const auto def_class_loss = [&](const char* name, decltype(nn::nll_loss)* loss, const char* doc) {
    module.def(
        name,
        [loss](const Tensor& x, const Data& target, const Maybe& weights, int64_t ignore_index,
               Name how, double smoothing) {
          return loss(x, target, {weights, ignore_index, reduction_from(how), smoothing});
        },
        "input"_a, "target"_a, weight, nb::kw_only(), "ignore_index"_a = -100, reduction,
        "label_smoothing"_a = 0, unlocked, doc);
  };
  def_class_loss("cross_entropy", nn::cross_entropy, "Of logits, against labels or probabilities.");
  def_class_loss("nll_loss", nn::nll_loss, "Of log-probabilities, against labels.");
  const auto def_distance = [&](const char* name, decltype(nn::l1_loss)* loss, const char* doc) {
    module.def(
        name,
        [loss](const Tensor& x, const Data& target, Name how) {
          return loss(x, target, {reduction_from(how)});
        },
        "input"_a, "target"_a, nb::kw_only(), reduction, unlocked, doc);
  };
  def_distance("mse_loss", nn::mse_loss, "The squared error. The target is not broadcast.");
  def_distance("l1_loss", nn::l1_loss, "The absolute error. The target is not broadcast.");
  const auto def_hinge = [&](const char* name, decltype(nn::hinge_loss)* loss, const char* doc) {
    module.def(
        name,
        [loss](const Tensor& x, const Data& target, double margin, Name how) {
          return loss(x, target, {margin, reduction_from(how)});
        },
        "input"_a, "target"_a, "margin"_a = 1, nb::kw_only(), reduction, unlocked, doc);
  };
  def_hinge("hinge_loss", nn::hinge_loss, "max(0, margin - target * input), for targets of ±1.");
  def_hinge("hinge_embedding_loss", nn::hinge_embedding_loss,
            "The input where the target is 1, and max(0, margin - input) where it is -1.");
  module
      .def(
          "multi_margin_loss",
          [](const Tensor& x, const Data& target, int64_t p, double margin, const Maybe& weights,
             Name how) {
            return nn::multi_margin_loss(x, target, {p, margin, weights, reduction_from(how)});
          },
          "input"_a, "target"_a, "p"_a = 1, "margin"_a = 1, weight, nb::kw_only(), reduction,
          unlocked, "The multi-class hinge loss.")
      .def(
          "binary_cross_entropy",
          [](const Tensor& x, const Data& target, const Maybe& weights, Name how) {
            return nn::binary_cross_entropy(x, target, {weights, reduction_from(how)});
          },
          "input"_a, "target"_a, weight, nb::kw_only(), reduction, unlocked,
          "Of probabilities, against targets from 0 to 1.")
      .def(
          "binary_cross_entropy_with_logits",
          [](const Tensor& x, const Data& target, const Maybe& weights, Name how,
             const Maybe& pos_weight) {
            return nn::binary_cross_entropy_with_logits(x, target,
                                                        {weights, reduction_from(how), pos_weight});
          },
          "input"_a, "target"_a, weight, nb::kw_only(), reduction, "pos_weight"_a = nb::none(),
          unlocked, "Of logits, against targets from 0 to 1.")
      .def(
          "distillation_loss",
          [](const Tensor& x, const Data& teacher, const Maybe& target, double temperature,
             double alpha) {
            return nn::distillation_loss(x, teacher, target, {temperature, alpha});
          },
          "input"_a, "teacher_logits"_a, "target"_a = nb::none(), nb::kw_only(),
          "temperature"_a = nn::DistillationOptions().temperature,
          "alpha"_a = nn::DistillationOptions().alpha, unlocked,
          "The divergence from a teacher's softened logits, with the share `alpha`, plus the "
          "cross-entropy against the labels if there are any.")
      .def(
          "kl_div",
          [](const Tensor& x, const Data& target, Name how, bool log_target) {
            return nn::kl_div(x, target, {reduction_from(how), log_target});
          },
          "input"_a, "target"_a, nb::kw_only(), reduction, "log_target"_a = false, unlocked,
          "The Kullback-Leibler divergence. The input holds log-probabilities.");
}

void bind_samples(nb::module_& module) {
  module
      .def("convert_image_dtype", nn::convert_image_dtype, "image"_a, "dtype"_a = float32, unlocked,
           "Rescales between integers from 0 to their maximum and floats in [0, 1].")
      .def("pcm_to_float", nn::pcm_to_float, "samples"_a, "dtype"_a = float32, unlocked,
           "Maps int16 samples onto [-1, 1].")
      .def("float_to_pcm", nn::float_to_pcm, "waveform"_a, unlocked, "Maps [-1, 1] onto int16.")
      .def(
          "random_crop",
          [](const Tensor& x, const Sizes& size, const Sizes& padding) {
            return nn::random_crop(x, size, padding);
          },
          "images"_a, "size"_a, "padding"_a = 0, unlocked, "A window of each zero-padded image.")
      .def(
          "random_horizontal_flip",
          [](const Tensor& x, double p) { return nn::random_horizontal_flip(x, p); }, "images"_a,
          "p"_a = 0.5, unlocked, "Mirrors each image with probability `p`.")
      .def(
          "random_time_shift",
          [](const Tensor& x, double min_shift, double max_shift, const std::string& unit,
             double sample_rate, bool rollover) {
            using enum nn::ShiftUnit;
            const auto chosen = choose<nn::ShiftUnit>(
                "unit", unit, {{"fraction", fraction}, {"samples", samples}, {"seconds", seconds}});
            return nn::random_time_shift(x, {min_shift, max_shift, chosen, sample_rate, rollover});
          },
          "waveforms"_a, "min_shift"_a = -0.5, "max_shift"_a = 0.5, "unit"_a = "fraction",
          "sample_rate"_a = 0, "rollover"_a = true, unlocked, "Shifts each example in time.");
}

}  // namespace

void bind_functional(nb::module_ module) {
  bind_windows<1>(module);
  bind_windows<2>(module);
  bind_windows<3>(module);
  bind_activations(module);
  bind_norms(module);
  bind_losses(module);
  bind_samples(module);
  module
      .def(
          "linear",
          [](const Tensor& x, const Tensor& weight, const Maybe& bias) {
            return linear(x, weight, bias);
          },
          "input"_a, "weight"_a, "bias"_a = nb::none(), unlocked,
          "input @ weight.T + bias. Fake-quantized operands run on the int8 kernel.")
      .def("embedding", embedding, "input"_a, "weight"_a, "padding_idx"_a = nb::none(), unlocked,
           "A row of `weight` for each index.")
      .def("one_hot", one_hot, "tensor"_a, "num_classes"_a = -1, unlocked,
           "int64, with a new last axis that is 1 at each index.")
      .def(
          "pad",
          [](const Tensor& x, const Shape& amounts, const std::string& mode,
             std::optional<Scalar> value) { return pad(x, amounts, mode, value.value_or(0)); },
          "input"_a, "pad"_a, "mode"_a = "constant", "value"_a = nb::none(), unlocked,
          "Pads by (before, after) pairs, for the last axis first.")
      .def(
          "scaled_dot_product_attention",
          [](const Tensor& query, const Tensor& key, const Tensor& value, const Maybe& mask,
             double dropout_p, bool is_causal, std::optional<double> scale) {
            return scaled_dot_product_attention(query, key, value,
                                                {mask, dropout_p, is_causal, scale});
          },
          "query"_a, "key"_a, "value"_a, "attn_mask"_a = nb::none(), "dropout_p"_a = 0,
          "is_causal"_a = false, "scale"_a = nb::none(), unlocked,
          "softmax(query @ key.mT * scale + mask) @ value.");
}

}  // namespace stepgrad::python
