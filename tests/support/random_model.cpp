#include "random_model.hpp"

#include <stepgrad/quant/observers/min_max.hpp>
#include <stepgrad/quant/quantizers/learnable.hpp>
#include <stepgrad/quant/quantizers/observed.hpp>

namespace stepgrad::testing {
namespace {

using Part = nn::Child<nn::Module>;
using Parts = const nn::ModuleList&;

int64_t pick(int64_t low, int64_t high) { return randint(low, high + 1, {}).item<int64_t>(); }
bool one_in(int64_t n) { return pick(1, n) == 1; }
int axes_of(const Shape& shape) { return shape.size() - 2; }

Part op(const std::function<Tensor(const Tensor&)>& function) {
  return Lambda([function](const Tensor& x, Parts) { return function(x); });
}

int64_t divisor_of(int64_t n) {
  int64_t divisor = pick(1, n);
  while (n % divisor != 0) ++divisor;
  return divisor;
}

// Each function below draws a part for an input of the given shape, [batch, channels, ...]. Draws
// are in statements or braces of their own, because compilers order arguments differently.

Part clamping(const Shape&) {
  switch (pick(0, 5)) {
    case 0: return nn::ReLU6();
    case 1: return nn::Hardtanh(-0.5, 0.75);
    case 2: return op([](const Tensor& x) { return clamp(x, -0.25, 2.0); });
    default: return nn::ReLU();
  }
}

Part activation(const Shape&) {
  switch (pick(0, 8)) {
    case 0: return nn::Sigmoid();
    case 1: return nn::Tanh();
    case 2: return nn::SiLU();
    case 3: return nn::GELU(one_in(2) ? "tanh" : "none");
    case 4: return nn::LeakyReLU(0.2);
    case 5: return op([](const Tensor& x) { return x * sigmoid(x); });
    case 6: return op([](const Tensor& x) { return x * tanh(softplus(x)); });
    case 7: return op([](const Tensor& x) { return x * relu6(x + 3) / 6; });
    default: return op([](const Tensor& x) { return 1 - abs(sin(2 * x)); });
  }
}

Part batch_norm_for(const Shape& shape) {
  return nn::BatchNormNd(std::max(axes_of(shape), 1), shape[1],
                         {.momentum = std::nullopt, .affine = !one_in(6)});
}

Part normalization(const Shape& shape) {
  const bool affine = !one_in(4);
  const int64_t kind = pick(0, 2);
  if (kind == 0) return nn::GroupNorm(divisor_of(shape[1]), shape[1], {.affine = affine});
  if (kind == 1 && shape.slice(2, shape.size()).numel() > 1) {
    return nn::InstanceNormNd(axes_of(shape), shape[1],
                              {.affine = affine, .track_running_stats = one_in(3)});
  }
  const int first = static_cast<int>(pick(1, shape.size() - 1));
  return nn::LayerNorm(shape.slice(first, shape.size()), {.elementwise_affine = affine});
}

Part pooling(const Shape& shape) {
  const int axes = axes_of(shape);
  if (axes == 0) return nn::Identity();
  const Pool kind = one_in(3) ? Pool::avg : Pool::max;
  Shape sizes, stride, padding;
  for (const int64_t size : shape.slice(2, shape.size())) {
    sizes.push_back(pick(1, std::min<int64_t>(size, 3)));
    stride.push_back(pick(1, 2));
    padding.push_back(pick(0, sizes.back() / 2));
  }
  if (one_in(4)) return nn::AdaptivePoolNd(kind, axes, sizes);
  return nn::PoolNd(kind, axes, sizes,
                    {.stride = stride,
                     .padding = padding,
                     .ceil_mode = one_in(3),
                     .count_include_pad = kind == Pool::max || one_in(2)});
}

Part same_size_product(const Shape& shape, int64_t channels) {
  if (axes_of(shape) == 0) return nn::Linear(shape[1], channels);
  const int64_t padding = pick(0, 1);
  return nn::ConvNd(axes_of(shape), false, shape[1], channels, 2 * padding + 1,
                    {.padding = padding});
}

Part product(const Shape& shape) {
  const bool bias = !one_in(4);
  if (axes_of(shape) == 0 || one_in(6)) return nn::Linear(shape.back(), pick(2, 20), {bias});
  const bool transposed = shape.numel() < 500 && one_in(4);
  const int64_t groups = one_in(2) ? 1 : divisor_of(shape[1]);
  const bool depthwise = groups > 1 && groups == shape[1] && !one_in(4);
  const int64_t channels = groups * (depthwise ? 1 : pick(1, std::max<int64_t>(18 / groups, 2)));
  Shape kernel, stride, padding, output_padding, dilation;
  for (const int64_t size : shape.slice(2, shape.size())) {
    kernel.push_back(pick(1, std::min<int64_t>(size, 3)));
    stride.push_back(one_in(3) ? 2 : 1);
    padding.push_back(pick(0, kernel.back() / 2));
    output_padding.push_back(transposed ? pick(0, stride.back() - 1) : 0);
    dilation.push_back(size >= 5 && one_in(4) ? 2 : 1);
  }
  return nn::ConvNd(axes_of(shape), transposed, shape[1], channels, kernel,
                    {stride, padding, output_padding, dilation, groups, bias});
}

Part with_constant(const Shape& shape) {
  Shape sizes = shape.slice(1, shape.size());
  for (int64_t& size : sizes) size = one_in(2) ? size : 1;
  const Tensor constant = randn(sizes);
  switch (pick(0, 4)) {
    case 0: return op([=](const Tensor& x) { return x + constant; });
    case 1: return op([=](const Tensor& x) { return constant - x; });
    case 2: return op([=](const Tensor& x) { return x * constant; });
    case 3: return op([=](const Tensor& x) { return x / (abs(constant) + 0.5); });
    default: return op([](const Tensor& x) { return -x * 1.5 + 0.25; });
  }
}

Part branches(const Shape& shape) {
  const int64_t kind = pick(0, 3);
  const Part left = same_size_product(shape, shape[1]);
  const Part after = one_in(2) ? batch_norm_for(shape) : activation(shape);
  const Part right = one_in(2) ? Part(nn::Identity()) : same_size_product(shape, shape[1]);
  const int64_t axis = shape.numel() < 500 ? pick(1, shape.size() - 1) : 1;
  return Lambda(
      [=](const Tensor& x, Parts parts) {
        const Tensor a = parts[1](parts[0](x));
        const Tensor b = parts[2](x);
        return kind == 0 ? a + b : kind == 1 ? a - b : kind == 2 ? a * b : cat({a, b}, axis);
      },
      {left, after, right});
}

Dims space_of(const Tensor& x) {
  Dims dims;
  for (int axis = 2; axis < x.dim(); ++axis) dims.push_back(axis);
  return dims;
}

Part squeeze_excite(const Shape& shape) {
  if (axes_of(shape) == 0) return branches(shape);
  const Part squeeze = nn::Linear(shape[1], 3);
  return Lambda(
      [](const Tensor& x, Parts parts) {
        Tensor gate = sigmoid(parts[1](relu(parts[0](mean(x, space_of(x))))));
        while (gate.dim() < x.dim()) gate = gate.unsqueeze(-1);
        return x * gate;
      },
      {squeeze, nn::Linear(3, shape[1])});
}

Part rearrangement(const Shape& shape) {
  const int64_t axis = pick(1, shape.size() - 1);
  const Slice slice{pick(0, (shape[axis] - 1) / 2), {}, pick(1, 2)};
  const Shape amounts{pick(0, 2), pick(0, 1)};
  switch (pick(0, 6)) {
    case 0: return op([=](const Tensor& x) { return x.transpose(1, axis); });
    case 1: return op([=](const Tensor& x) { return x.transpose(axis, -1).contiguous(); });
    case 2: return op([=](const Tensor& x) { return x.slice(axis, slice); });
    case 3: return op([=](const Tensor& x) { return pad(x, amounts); });
    case 4: return nn::Flatten(axis);
    case 5: return op([](const Tensor& x) { return x.dim() < 5 ? x.unsqueeze(-1) : x; });
    default: return nn::Dropout(0.1);
  }
}

Part head(const Shape& shape) {
  if (axes_of(shape) == 0 || one_in(2)) return nn::Flatten();
  if (one_in(4)) return op([](const Tensor& x) { return sum(x, space_of(x), true).flatten(1); });
  return op([](const Tensor& x) { return mean(x, space_of(x)); });
}

/// Appends parts, and follows the shape that they give.
struct Stack {
  nn::Sequential& model;
  Tensor x;

  void add(const Part& part) {
    const NoGrad no_grad;
    part->eval();
    x = part(x);
    model.append(part);
  }
  void add(Part (*draw)(const Shape&)) { add(draw(x.shape())); }

  /// A layer with weights, and in any order what may fold into it.
  void add_block() {
    add(product);
    const std::array followers{batch_norm_for, batch_norm_for, clamping, clamping, pooling};
    for (int64_t count = pick(0, 3); count > 0; --count) add(followers[pick(0, 4)]);
  }
  void add_anything() {
    const std::array kinds{clamping, activation, batch_norm_for, normalization,  pooling,
                           branches, branches,   with_constant,  squeeze_excite, rearrangement};
    if (one_in(4)) return add_block();
    add(kinds[pick(0, std::ssize(kinds) - 1)]);
  }
};

/// Gives normalizations weights of either sign, now and then a zero among them, and biases.
void unsettle_normalizations(nn::Module& model) {
  const NoGrad no_grad;
  for (const auto& [path, module] : model.named_modules()) {
    if (module->type_name().find("Norm") == std::string::npos) continue;
    for (const auto& [name, parameter] : module->own_parameters()) {
      if (!parameter->defined()) continue;
      normal_(*parameter, name == "weight" ? 0.5 : 0.1, name == "weight" ? 1 : 0.4);
      if (parameter->numel() > 1 && one_in(3)) parameter->flatten()[0].zero_();
    }
  }
}

nn::Child<quant::Quantizer> any_quantizer(const quant::Target& target) {
  // Many coarse activations in a row would leave the output a constant.
  const int64_t fewest = target.channel_axis || one_in(4) ? 2 : 4;
  const int bits = static_cast<int>(one_in(3) ? 8 : pick(fewest, 8));
  if (one_in(target.channel_axis ? 5 : 8)) {
    const auto odd = quant::CodeRange::odd_bits(bits - 1);
    return quant::FakeQuantize(
        quant::MinMaxObserver(quant::GridSpec::symmetric(odd, target.channel_axis)));
  }
  const bool symmetric = one_in(4) != target.channel_axis.has_value();
  const quant::CodeRange range = symmetric || one_in(4)
                                     ? quant::CodeRange::signed_bits(bits, one_in(2))
                                     : quant::CodeRange::unsigned_bits(bits);
  const quant::GridSpec spec{.scheme = symmetric ? quant::Scheme::symmetric : quant::Scheme::affine,
                             .quant_min = range.min,
                             .quant_max = range.max,
                             .axis = one_in(3) ? std::nullopt : target.channel_axis};
  if (one_in(2)) return quant::FakeQuantize(quant::MinMaxObserver(spec));
  return quant::LearnableFakeQuantize(quant::MinMaxObserver(spec),
                                      {.channels = spec.granularity().slices(target.shape)});
}

}  // namespace

Lambda::Lambda(Function function, const std::vector<Part>& parts) : function(std::move(function)) {
  for (const Part& part : parts) append(part);
}

Tensor RandomModel::inputs(int64_t batch, uint64_t seed) const {
  Generator generator(seed);
  Shape shape = example_shape;
  shape.insert(0, batch);
  return vocabulary > 0 ? randint(0, vocabulary, shape, int64, generator)
                        : randn(shape, float32, generator) + 0.3;
}

RandomModel random_model(uint64_t seed) {
  manual_seed(seed);
  RandomModel result;
  const int64_t axes = one_in(3) ? 2 : pick(0, 3);
  result.example_shape = {pick(axes == 0 ? 3 : 1, axes == 0 ? 40 : 6)};
  for (int64_t axis = 0; axis < axes; ++axis)
    result.example_shape.push_back(pick(3, 14 - 3 * axes));
  if (one_in(8)) {
    result.vocabulary = pick(5, 30);
    result.example_shape = {pick(2, 7)};
  }

  Stack stack{result.model, result.inputs(2)};
  if (result.vocabulary > 0) stack.add(nn::Embedding(result.vocabulary, pick(3, 12)));
  if (one_in(4)) stack.add_anything();
  stack.add_block();
  for (int64_t count = pick(1, 4); count > 0; --count) stack.add_anything();
  if (!one_in(3)) {
    stack.add(head);
    stack.add(product);
  }
  unsettle_normalizations(result.model);

  quant::prepare(result.model.train(), result.inputs(2),
                 {.weight_quantizer = any_quantizer, .activation_quantizer = any_quantizer});
  // One step moves the learned grids, and their zero points off the integers.
  nn::Adam optimizer(result.model.parameters(), {.lr = 1e-3});
  mean(square(result.model(result.inputs(8, 1000)) - 1)).backward();
  optimizer.step();
  result.model(result.inputs(8, 1001));
  result.model.zero_grad();
  result.model.eval();
  return result;
}

}  // namespace stepgrad::testing
