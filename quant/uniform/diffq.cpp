#include <algorithm>
#include <bit>
#include <cmath>
#include <stepgrad/core.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/nn/module/eval_scope.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/grid/slices.hpp>
#include <stepgrad/quant/prepare/preparation.hpp>
#include <stepgrad/quant/uniform/diffq.hpp>

namespace stepgrad::quant {
namespace {

GridSpec widest_spec(const Target& target, const DiffQOptions& options) {
  STEPGRAD_CHECK(target.channel_axis && target.shape.numel() > 0, ValueError,
                 "diffq: got an activation or an empty tensor, expected a weight; pass it as "
                 "weight_quantizer");
  STEPGRAD_CHECK(
      options.min_bits >= 1 && options.min_bits < options.max_bits && options.max_bits <= 15,
      ValueError, "diffq: got min_bits {} and max_bits {}, expected 1 <= min_bits < max_bits <= 15",
      options.min_bits, options.max_bits);
  STEPGRAD_CHECK(options.size_penalty >= 0 && options.group_size >= 0 && options.speed > 0,
                 ValueError,
                 "diffq: got size_penalty {}, group_size {} and speed {}, expected a speed above 0 "
                 "and the others 0 or more",
                 options.size_penalty, options.group_size, options.speed);
  return {.quant_max = CodeRange::unsigned_bits(options.max_bits).max};
}

}  // namespace

DiffQFakeQuantize::DiffQFakeQuantize(const Target& target, const DiffQOptions& options)
    : Quantizer(widest_spec(target, options)),
      options_(options),
      shape_(target.shape),
      group_(options.group_size > 0 ? std::min(options.group_size, shape_.numel())
                                    : shape_.numel()) {
  const double start =
      std::clamp<double>(target.bits, options.min_bits + 0.25, options.max_bits - 0.25);
  const double logit = std::log((start - options.min_bits) / (options.max_bits - start));
  logits =
      register_parameter("logits", full({ceil_div(shape_.numel(), group_)}, logit / options.speed),
                         {.weight_decay = false});
  // The logits mean other widths under other settings.
  register_buffer("min_bits", scalar_tensor(options.min_bits), nn::LoadRule::same_value);
  register_buffer("group_size", scalar_tensor(options.group_size), nn::LoadRule::same_value);
  register_buffer("speed", scalar_tensor(options.speed), nn::LoadRule::same_value);
}

Tensor DiffQFakeQuantize::widths() const {
  return sigmoid(logits * options_.speed) * (options_.max_bits - options_.min_bits) +
         options_.min_bits;
}

Tensor DiffQFakeQuantize::whole_widths() const {
  const Unobserved unobserved;
  const Tensor whole = round(widths());
  STEPGRAD_CHECK(all(isfinite(whole)).item<bool>(), ValueError,
                 "diffq: a width is NaN; check the data, or lower the learning rate");
  return whole.to(int64);
}

Tensor DiffQFakeQuantize::level_bits(const Tensor& some_widths) const {
  const int64_t missing = some_widths.numel() * group_ - shape_.numel();  // From the last group.
  const Tensor all_full = sum(some_widths) * group_;
  return missing == 0 ? all_full : all_full - some_widths[-1] * missing;
}

Tensor DiffQFakeQuantize::size_at(const Tensor& some_widths) const {
  // Two floats give the range. With groups, a byte says how many bits each width takes.
  if (options_.group_size == 0) return level_bits(some_widths) + 64;
  const double spread = max(some_widths.detach()).item() - options_.min_bits;
  const int64_t per_width = std::bit_width(static_cast<uint32_t>(std::lround(std::ceil(spread))));
  return level_bits(some_widths) + (64 + 8 + per_width * some_widths.numel());
}

double DiffQFakeQuantize::bits() const {
  return level_bits(whole_widths()).item() / static_cast<double>(shape_.numel());
}

int64_t DiffQFakeQuantize::stored_bits(const Shape& /*shape*/) const {
  return size_at(whole_widths()).item<int64_t>();
}

Tensor DiffQFakeQuantize::penalty(const Tensor& /*weight*/) const {
  return options_.size_penalty > 0 ? size_in_bits() * (options_.size_penalty / (8 << 20))
                                   : Tensor();
}

Grid DiffQFakeQuantize::grid_over(const ValueRange& range) const {
  const Unobserved unobserved;
  return grid_for_range({.quant_max = (1 << whole_widths().item<int>()) - 1}, range);
}

Grid DiffQFakeQuantize::grid() const {
  STEPGRAD_CHECK(options_.group_size == 0, Error,
                 "diffq: groups of different widths lie on no one grid; set group_size to 0");
  require_data(last_range_.min.defined());
  return grid_over(last_range_);
}

Tensor DiffQFakeQuantize::with_noise(const Tensor& x) const {
  Op op("diffq_noise", {x, logits});
  const bool gaussian = options_.noise == Noise::gaussian;
  const Tensor step =
      (last_range_.max - last_range_.min) * (gaussian ? 0.5 : 1) / (pow(2, widths()) - 1);
  const Tensor noise = gaussian ? randn_like(x) : rand_like(x) - 0.5;
  return op.finish(x + noise * spread_groups(step, group_, shape_));
}

Tensor DiffQFakeQuantize::apply(const Tensor& x) {
  STEPGRAD_CHECK(x.shape() == shape_, ValueError,
                 "diffq: got shape {}, expected the {} of the weight that it was made for",
                 to_string(x.shape()), to_string(shape_));
  last_range_ = value_range(x, {});
  if (is_training() && is_grad_enabled()) return with_noise(x);
  if (options_.group_size == 0) return Quantizer::apply(x);
  return straight_through(x, uniform_unquantize(uniform_quantize(x, whole_widths(), group_)));
}

void DiffQFakeQuantize::store(QuantizedState& state, const std::string& name,
                              const Tensor& weight) const {
  if (options_.group_size == 0)
    return state.add_codes(name, weight, grid_over(value_range(weight, {})));
  state.add_levels(name, uniform_quantize(weight, whole_widths(), group_));
}

std::string DiffQFakeQuantize::extra_repr() const {
  return fmt::format("{} to {} bits, learned {}", options_.min_bits, options_.max_bits,
                     to_string(Granularity{{}, options_.group_size}));
}

QuantizerFactory diffq(const DiffQOptions& options) {
  return [options](const Target& target) -> nn::Child<Quantizer> {
    return DiffQFakeQuantize(target, options);
  };
}

QuantizedState quantized_state(nn::Module& model) {
  const Preparation& preparation = Preparation::of(model, "quantized_state");
  const Unobserved unobserved;
  const nn::EvalScope eval(model);
  QuantizedState state;
  nn::StateDict rest = nn::state_dict(model);
  for (const Quantized& entry : preparation.tensors) {
    for (const auto& [name, own] : nn::state_dict(*entry.quantizer))
      rest.erase(nn::join_path(entry.path, name));
    const Tensor& weight = entry.weight.master();
    if (!weight.defined()) continue;
    rest.erase(entry.tensor);
    const auto learned_widths = entry.quantizer.as<DiffQFakeQuantize>();
    if (learned_widths && learned_widths->fake_quant_enabled()) {
      learned_widths->store(state, entry.tensor, weight);
    } else {
      state.add_exact(entry.tensor, entry.quantizer(weight));
    }
  }
  for (const auto& [name, values] : rest) state.add_exact(name, values);
  return state;
}

}  // namespace stepgrad::quant
