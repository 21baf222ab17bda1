// Each integer layer as the float op that it stands for, between DequantizeLinear and
// QuantizeLinear.
#include <algorithm>
#include <cmath>
#include <functional>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/quant/export/onnx_writer.hpp>

namespace stepgrad::quant::onnx {
namespace {

using namespace integer;

// A bias is stored as int32, which lets a runtime fuse the layer, only if that moves the output by
// at most this part of a step.
constexpr double bias_tolerance = 1.0 / 128;
// A factor this close to 1 is the rounding of a multiplier.
constexpr double factor_tolerance = 1e-6;
constexpr int32_t fine_limit = 1 << 24;  // The clamp of an int32 grid when there is none.

template <class T>
bool all_equal(const std::vector<T>& values) {
  return std::adjacent_find(values.begin(), values.end(), std::not_equal_to()) == values.end();
}

/// What is left to do of a requantization, in real numbers: `clamp(x * factor + addend)`.
struct Rest {
  /// For an x that is `unit` times the layer's sums.
  Rest(const Requantization& requantization, const Value& output, double unit)
      : shape(requantization.shape), low(requantization.low), high(requantization.high) {
    for (size_t i = 0; i < requantization.shift.size(); ++i) {
      const double step = std::ldexp(double{output.scale}, -requantization.shift[i]);
      factor.push_back(requantization.multiplier[i] * step / unit);
      const double half_step = output.stride == 2 ? output.scale / 2.0 : 0;  // The offset lacks it.
      addend.push_back(static_cast<double>(requantization.offset[i]) * step + half_step);
    }
  }

  Shape shape;
  std::vector<double> factor, addend;
  std::vector<int32_t> low, high;
  bool keep_add = false;    ///< Even of zeros.
  bool keep_clamp = false;  ///< As `Writer::fence` does.
};

/// The writing of one layer.
struct LayerWriter {
  Writer& w;
  const Layer& layer;
  const Value& output = w.program.values[layer.output];

  const Value& input(size_t i = 0) const { return w.program.values[layer.inputs[i]]; }
  Name x(size_t i = 0) const { return w.real_of(layer.inputs[i]); }

  Name rounded(const Name& y) const {
    if (output.dtype != uint8) return y;
    const bool only_moves =
        layer.requantization() == nullptr && !std::holds_alternative<Quantize>(layer.operation);
    return w.quantize(only_moves ? y : w.snap(y, output), layer.output, output);
  }

  Name apply(const Rest& rest, Name y) const {
    const auto stored = [&](const std::vector<double>& values) {
      return all_equal(values) ? w.real(values[0]) : w.floats(values, rest.shape);
    };
    const auto bound = [&](const std::vector<int32_t>& codes) {
      std::vector<double> values(codes.begin(), codes.end());
      for (double& value : values) value = (value - output.zero) * output.scale;
      return stored(values);
    };
    const auto any = [](const auto& values, auto test) {
      return std::any_of(values.begin(), values.end(), test);
    };
    if (any(rest.factor, [](double factor) { return std::abs(factor - 1) > factor_tolerance; }))
      y = w.node("Mul", {y, stored(rest.factor)});
    if (rest.keep_add || any(rest.addend, [](double addend) { return addend != 0; }))
      y = w.node("Add", {y, w.floats(rest.addend, rest.shape)});

    if (rest.keep_clamp || rest.low.size() > 1 || rest.high.size() > 1)
      return w.node("Min", {w.node("Max", {y, bound(rest.low)}), bound(rest.high)});
    const bool storage_clamps = output.dtype == uint8
                                    ? rest.low[0] == 0 && rest.high[0] == UINT8_MAX
                                    : rest.low[0] == -fine_limit && rest.high[0] == fine_limit;
    return storage_clamps ? y : w.node("Clip", {y, bound(rest.low), bound(rest.high)});
  }

  Name finish(const Name& y, double unit) const {
    return rounded(apply({*layer.requantization(), output, unit}, y));
  }

  /// The weight's DequantizeLinear.
  struct Weight {
    Name name;
    std::vector<double> scales;
    bool one_zero_point;
  };

  /// With `folds`, the factors, one for each slice along `axis`, move into the scales. Those must
  /// be positive, so a negative factor mirrors its codes and a factor of 0 clears them.
  Weight weight_of(const Codes& weight, int axis, bool folds, Rest& rest) const {
    const Shape& shape = weight.bytes.shape();
    auto codes = weight.bytes.to_vector<int32_t>();
    std::vector<int32_t> zeros(shape[axis]);
    std::vector<double> scales(shape[axis], 1);
    for (size_t c = 0; c < zeros.size(); ++c) zeros[c] = weight.zero[c % weight.zero.size()];
    if (folds) {
      const int64_t run = shape.slice(axis + 1, shape.size()).numel();
      for (int64_t i = 0; i < shape.numel(); ++i) {
        const int64_t c = i / run % shape[axis];
        if (rest.factor[c] < 0) codes[i] = weight.top - codes[i];
        if (rest.factor[c] == 0) codes[i] = zeros[c];
      }
      for (size_t c = 0; c < zeros.size(); ++c) {
        if (rest.factor[c] < 0) zeros[c] = weight.top - zeros[c];
        // Any scale serves a cleared channel, and this one gives its bias a fine grid.
        const double spare = input().quantized() ? output.scale / input().scale / 1024 : 1;
        scales[c] = static_cast<float>(rest.factor[c] == 0 ? spare : std::abs(rest.factor[c]));
      }
      rest.factor = {1};
    }
    return {w.weight(codes, shape, weight.top, scales, zeros, axis), scales, all_equal(zeros)};
  }

  /// Moves the addends to the grid of the sums, if it can hold them.
  Name integer_bias(const Weight& weight, int64_t depth, Rest& rest) const {
    const double room = INT32_MAX - static_cast<double>(depth) * UINT8_MAX * UINT8_MAX;
    std::vector<double> scales;
    std::vector<int32_t> codes;
    for (size_t c = 0; c < weight.scales.size(); ++c) {
      const double scale = input().scale * static_cast<float>(weight.scales[c]);
      const double code = std::nearbyint(rest.addend[c] / scale);
      const double error = std::abs(code * scale - rest.addend[c]);
      if (!(std::abs(code) <= room && error <= bias_tolerance * output.scale)) return {};
      scales.push_back(scale);
      codes.push_back(static_cast<int32_t>(code));
    }
    rest.addend = {0};
    const Shape slices = codes.size() == 1 ? Shape{} : Shape{std::ssize(codes)};
    return w.node(
        "DequantizeLinear",
        {w.constant(tensor(codes)), w.floats(scales, slices), w.constant(zeros(slices, int32))},
        {{"axis", 0}});
  }

  Name operator()(const Product& op) const {
    const Shape& shape = op.weight.bytes.shape();
    const bool is_linear = shape.size() == 2;
    const int axis = op.transposed ? 1 : 0;
    Rest rest(op.requantization, output, input().scale);
    const bool folds = rest.shape.numel() == shape[axis] &&
                       rest.shape[is_linear ? rest.shape.size() - 1 : 1] == shape[axis];
    const Weight weight = weight_of(op.weight, axis, folds, rest);
    // Older ONNX Runtimes fuse a convolution with several zero points, and then refuse to run it.
    rest.keep_add = !weight.one_zero_point && !is_linear;
    const bool can_fuse = folds && !rest.keep_add && op.weight.top > 15 && output.dtype == uint8 &&
                          output.top == UINT8_MAX;
    const Name bias = can_fuse ? integer_bias(weight, shape.numel() / shape[axis], rest) : Name();
    return rounded(apply(
        rest, is_linear ? w.linear(x(), weight.name, bias, input(), output)
                        : w.convolution(x(), weight.name, bias, shape, op.options, op.transposed)));
  }

  Name operator()(const Embedding& op) const {
    Rest rest(op.requantization, output, 1);
    rest.shape.push_back(1);
    const Weight weight = weight_of(op.weight, 0, true, rest);
    return rounded(w.gather(apply(rest, weight.name), layer.inputs[0], 0));
  }

  Name operator()(const Sum& op) const {
    // In units of the largest term, the factors of an add or a subtraction are the inputs' scales.
    const auto largest = std::max_element(op.factors.begin(), op.factors.end(),
                                          [](int a, int b) { return std::abs(a) < std::abs(b); });
    const double unit =
        double{input(largest - op.factors.begin()).scale} / std::max(std::abs(*largest), 1);
    Name y;
    for (size_t i = 0; i < op.factors.size(); ++i) {
      const double natural = input(i).scale / unit;
      const bool subtracts = i > 0 && op.factors[i] < 0;
      const double factor = subtracts ? -op.factors[i] : op.factors[i];
      const Name term = std::abs(factor - natural) <= 0.5
                            ? x(i)
                            : w.node("Mul", {x(i), w.real(factor / natural)});
      y = i == 0 ? term : w.node(subtracts ? "Sub" : "Add", {y, term});
    }
    Rest rest(op.requantization, output, unit);
    rest.keep_clamp = op.factors.size() == 1 && output.dtype == uint8;
    return rounded(apply(rest, y));
  }

  Name operator()(const Multiply& /*op*/) const {
    return finish(w.node("Mul", {x(0), x(1)}), double{input(0).scale} * input(1).scale);
  }

  Name operator()(const AveragePool& op) const {
    return finish(w.pool(Pool::avg, x(), op.pooling, input(), output),
                  double{input().scale} / op.numerator);
  }

  Name operator()(const Normalize& op) const {
    const double step = input().scale / static_cast<double>(op.group_size);
    const double eps =
        std::ldexp(static_cast<double>(op.epsilon), -op.variance_shift) * step * step;
    return finish(w.normalize(x(), op.group_size, eps, output), std::ldexp(1, -op.fraction_bits));
  }

  Name operator()(const LookupTable& op) const {
    const Name codes = w.node("Cast", {w.codes_of(layer.inputs[0])}, {{"to", element_type(int32)}});
    const Shape size{std::ssize(op.entries)};
    if (output.dtype == uint8) {
      w.node("Gather", {w.codes(op.entries, size, UINT8_MAX), codes}, {}, w.codes_of(layer.output));
      return w.dequantize(layer.output, output);
    }
    std::vector<double> entries(op.entries.begin(), op.entries.end());
    for (double& entry : entries) entry *= output.scale;
    return w.node("Gather", {w.floats(entries, size), codes});
  }

  Name operator()(const MaxPool& op) const {
    std::vector<double> signs(op.minimum.begin(), op.minimum.end());
    for (double& sign : signs) sign = sign != 0 ? -1 : 1;
    if (std::count(signs.begin(), signs.end(), -1) == 0)
      return rounded(w.pool(Pool::max, x(), op.pooling, input(), output));
    Shape per_channel = Shape::filled(output.shape.size(), 1);
    per_channel[1] = std::ssize(signs);
    const Name flip = w.floats(signs, per_channel);
    const Name y = w.pool(Pool::max, w.node("Mul", {x(), flip}), op.pooling, input(), output);
    return rounded(w.node("Mul", {y, flip}));
  }

  Name operator()(const Reshape& /*op*/) const { return rounded(w.reshape(x(), output)); }

  Name operator()(const Expand& /*op*/) const {
    const bool grows = input().shape != output.shape || input().batch_axis != output.batch_axis;
    return grows ? rounded(w.expand(x(), output)) : x();
  }

  Name operator()(const Permute& op) const {
    return rounded(w.node("Transpose", {x()}, {{"perm", op.dims}}));
  }

  Name operator()(const integer::Slice& op) const { return rounded(w.slice(x(), op, output)); }

  Name operator()(const Pad& op) const {
    std::vector<int64_t> amounts(op.before.begin(), op.before.end());
    for (int axis = 0; axis < op.before.size(); ++axis)
      amounts.push_back(output.shape[axis] - input().shape[axis] - op.before[axis]);
    return rounded(w.node("Pad", {x(), w.integers(amounts)}));
  }

  Name operator()(const Concat& op) const {
    std::vector<Name> parts(layer.inputs.size());
    for (size_t i = 0; i < parts.size(); ++i) parts[i] = x(i);
    return rounded(w.node("Concat", parts, {{"axis", op.axis}}));
  }

  Name operator()(const Quantize& op) const {
    if (op.factor) return rounded(w.fence(w.node("Mul", {x(), w.constant(*op.factor)}), output));
    const bool is_plain = output.top == UINT8_MAX && w.program.producer(layer.inputs[0]) == nullptr;
    return rounded(is_plain ? x() : w.fence(x(), output));
  }

  Name operator()(const Dequantize& /*op*/) const { return x(); }
  Name operator()(const Constant& /*op*/) const { return {}; }  // Written when first needed.
  Name operator()(const FloatOp& /*op*/) const { return write_float_op(w, layer); }
};

}  // namespace

Name write_layer(Writer& writer, const Layer& layer) {
  return std::visit(LayerWriter{writer, layer}, layer.operation);
}

}  // namespace stepgrad::quant::onnx
