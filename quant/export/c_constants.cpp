#include <algorithm>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/export/c_constants.hpp>
#include <stepgrad/quant/export/c_weight_kernels.hpp>
#include <stepgrad/quant/integer/requantizer.hpp>

namespace stepgrad::quant::c {
namespace {

std::vector<uint8_t> packed(const std::vector<uint8_t>& codes, int bits, int stride) {
  std::vector<uint8_t> bytes(ceil_div(std::ssize(codes) * bits, 8));
  for (size_t i = 0, bit = 0; i < codes.size(); ++i, bit += bits) {
    const unsigned shifted = static_cast<unsigned>(codes[i] / stride) << (bit % 8);
    bytes[bit / 8] |= shifted & 255U;
    if (shifted > 255) bytes[bit / 8 + 1] |= shifted >> 8U;
  }
  return bytes;
}

}  // namespace

std::string define_rounding(Unit& unit, const integer::Requantization& requantization,
                            const integer::Value& output) {
  const integer::ConstantCycle cycle(requantization.shape, output);
  const bool bounds_vary = requantization.low.size() > 1 || requantization.high.size() > 1;
  const auto array = [&]<class T>(const char* role, const std::vector<T>& values, bool varies) {
    std::vector<T> in_cycle;
    for (const int64_t index : cycle.indices) in_cycle.push_back(values[index % values.size()]);
    if (!varies) in_cycle.resize(1);
    return Field(role, unit.array(role, tensor(in_cycle)));
  };
  unit.use(kernel::rounding);
  return unit.record("rounding", "rounding",
                     {array("multiplier", requantization.multiplier, true),
                      array("offset", requantization.offset, true),
                      array("shift", requantization.shift, true),
                      array("low", requantization.low, bounds_vary),
                      array("high", requantization.high, bounds_vary),
                      {"bounds_vary", bounds_vary},
                      {"zero", output.zero},
                      {"period", std::ssize(cycle.indices)},
                      {"repeat", cycle.indices.size() > 1 ? cycle.repeat : 1},
                      {"even", output.stride == 2},
                      {"wide", output.dtype == int32}});
}

std::string define_weights(Unit& unit, const Codes& weight, const Tensor& bytes) {
  std::vector<uint8_t> zero(weight.zero.begin(), weight.zero.end());
  if (std::equal(zero.begin() + 1, zero.end(), zero.begin())) zero.resize(1);
  const int bits = integer::bits_for(weight);
  unit.use(kernel::weights);
  return unit.record(
      "weights", "weights",
      {{"packed",
        unit.array("packed", tensor(packed(bytes.to_vector<uint8_t>(), bits, weight.stride)))},
       {"bits", bits},
       {"stride", weight.stride},
       {"zero", unit.array("zero", tensor(zero))},
       {"zero_varies", zero.size() > 1}});
}

std::string choose_dot(Unit& unit, const Codes& weight) {
  const int bits = weight.stride == 1 ? integer::bits_for(weight) : 0;
  unit.use(bits == 8 ? kernel::dot_bytes : bits == 4 ? kernel::dot_nibbles : kernel::dot_bits);
  return bits == 8 ? "dot_bytes" : bits == 4 ? "dot_nibbles" : "dot_bits";
}

Sweep sweep_of(const integer::Pooling& pooling, int axes) {
  const Shape ones = Shape::filled(axes, 1);
  if (pooling.kernel_size.empty())
    return {Windows::adaptive, ones, ones, Shape::filled(axes, 0), ones};
  const auto each = [&](const Sizes& sizes) { return sizes.per_axis("pool", "option", axes, 0); };
  const PoolOptions& options = pooling.options;
  const Shape kernel = each(pooling.kernel_size);
  return {Windows::sliding, kernel, options.stride.empty() ? kernel : each(options.stride),
          each(options.padding), each(options.dilation)};
}

std::string define_geometry(Unit& unit, const Sweep& sweep, const Shape& input,
                            const Shape& output) {
  std::vector<Fields> axes;
  for (int axis = sweep.kernel.size() - 1; axis >= 0; --axis) {
    const int64_t inputs = input[axis + 2];
    const int64_t outputs = output[axis + 2];
    const int64_t largest =
        std::max({sweep.kernel[axis], sweep.stride[axis], sweep.padding[axis], sweep.dilation[axis],
                  sweep.windows == Windows::adaptive ? inputs * outputs / 8 : 0});
    STEPGRAD_CHECK(largest <= max_size && sweep.kernel.numel() <= max_size, ValueError,
                   "its windows from {} to {} are too large for 32-bit indices", to_string(input),
                   to_string(output));
    axes.push_back({{"inputs", inputs},
                    {"outputs", outputs},
                    {"kernel", sweep.kernel[axis]},
                    {"stride", sweep.stride[axis]},
                    {"padding", sweep.padding[axis]},
                    {"dilation", sweep.dilation[axis]}});
  }
  constexpr std::array<std::pair<const Kernel*, const char*>, 3> finders{
      {{&kernel::sliding_window, "sliding_window"},
       {&kernel::transposed_window, "transposed_window"},
       {&kernel::adaptive_window, "adaptive_window"}}};
  const auto [finder, name] = finders[static_cast<size_t>(sweep.windows)];
  unit.use(*finder);
  return unit.record("shape", "geometry",
                     {{"window_at", name},
                      {"axes", unit.records("axes", "axis", axes)},
                      {"rank", std::ssize(axes)},
                      {"channels", input[1]},
                      {"images", input[0]}});
}

}  // namespace stepgrad::quant::c
