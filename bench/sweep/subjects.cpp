#include "subjects.hpp"

#define SUBJECT(name, expression)                                          \
  {                                                                        \
    name, [](Inputs x, [[maybe_unused]] Integers n) { return expression; } \
  }
#define LAYER(Layer, ...) SUBJECT(#Layer, layer(x, Layer(__VA_ARGS__)))
#define SPATIAL_LAYERS(Stem, ...) \
  LAYER(Stem##1d, __VA_ARGS__), LAYER(Stem##2d, __VA_ARGS__), LAYER(Stem##3d, __VA_ARGS__)
#define OBSERVER(Kind, ...) SUBJECT(#Kind, observer(x, Kind(__VA_ARGS__)))

namespace bench {

using namespace stepgrad;
using namespace stepgrad::nn;
using quant::DynamicFakeQuantize, quant::FakeQuantize, quant::FixedQParamsFakeQuantize;
using quant::FixedQParamsObserver, quant::HistogramObserver, quant::MinMaxObserver;
using quant::MovingAverageMinMaxObserver, quant::MseObserver, quant::PercentileObserver;

namespace {

Subject layer(Inputs x, const Child<Module>& module) {
  return {[=] { return module(x[0]); }, module->parameters()};
}

Subject observer(Inputs x, const Child<quant::Observer>& seeing) {
  return {[=] {
    seeing->observe(x[0]);
    return seeing->calculate_qparams().scale;
  }};
}

quant::Grid fixed_grid() { return {tensor({0.02}), tensor({128})}; }

Subject learnable(Inputs x) {
  quant::LearnableFakeQuantize quantizer;
  quantizer.set_grid(fixed_grid().scale, fixed_grid().zero_point);
  return layer(x, std::move(quantizer));
}

Subject quantizing(Inputs x) {
  return {[values = x[0].detach(), grid = fixed_grid()] { return quant::quantize(values, grid); }};
}

Subject dequantizing(Inputs x) {
  return {[codes = quantizing(x).call(), grid = fixed_grid()] {
    return quant::dequantize(codes, grid);
  }};
}

Subject comparing(Inputs x, bool exact) {
  return {[exact, a = x[0], b = x[0].clone()] {
    return scalar_tensor(exact ? equal(a, b) : allclose(a, b));
  }};
}

std::vector<Tensor> with_gradients(Inputs x) {
  std::vector<Tensor> parameters;
  for (const Tensor& values : x) {
    parameters.push_back(values.detach().clone().requires_grad_());
    parameters.back().set_grad(values.detach().clone());
  }
  return parameters;
}

template <class Kind, class Options>
Subject stepping(Inputs x, const Options& options) {
  return {[optimizer = std::make_shared<Kind>(with_gradients(x), options)] {
    optimizer->step();
    return Tensor();
  }};
}

Subject clipping(Inputs x, bool by_norm) {
  return {[by_norm, parameters = Trainables(with_gradients(x))] {
    if (by_norm) return scalar_tensor(clip_grad_norm_(parameters, 1));
    clip_grad_value_(parameters, 1);
    return Tensor();
  }};
}

}  // namespace

SubjectTable subject_table() {
  // clang-format off
  static const SubjectTable::value_type entries[] = {
      LAYER(ReLU), LAYER(ReLU6), LAYER(Sigmoid), LAYER(Tanh), LAYER(SiLU), LAYER(GELU),
      LAYER(LeakyReLU), LAYER(Hardtanh), LAYER(Softmax, n[0]), LAYER(LogSoftmax, n[0]),
      LAYER(Dropout), LAYER(Identity), LAYER(Flatten), LAYER(Linear, n[0], n[1]),
      LAYER(Embedding, n[0], n[1]), LAYER(MultiheadAttention, n[0], n[1], {.batch_first = true}),
      SPATIAL_LAYERS(Conv, n[0], n[1], n[2], {.stride = n[3], .padding = n[4]}),
      SPATIAL_LAYERS(ConvTranspose, n[0], n[1], n[2], {.stride = n[3], .padding = n[4]}),
      SPATIAL_LAYERS(MaxPool, n[0], {.stride = n[1], .padding = n[2]}),
      SPATIAL_LAYERS(AvgPool, n[0], {.stride = n[1], .padding = n[2]}),
      SPATIAL_LAYERS(AdaptiveMaxPool, n[0]), SPATIAL_LAYERS(AdaptiveAvgPool, n[0]),
      SPATIAL_LAYERS(BatchNorm, n[0]), SPATIAL_LAYERS(InstanceNorm, n[0]),
      LAYER(GroupNorm, n[1], n[0]), LAYER(LayerNorm, n[0]), LAYER(RMSNorm, n[0]),

      SUBJECT("SGD", stepping<SGD>(x, SGDOptions{})),
      SUBJECT("SGD/momentum", stepping<SGD>(x, SGDOptions{.momentum = 0.9})),
      SUBJECT("Adam", stepping<Adam>(x, AdamOptions{})),
      SUBJECT("AdamW", stepping<AdamW>(x, AdamOptions{})),
      SUBJECT("clip_grad_norm_", clipping(x, true)), SUBJECT("clip_grad_value_", clipping(x, false)),
      SUBJECT("equal", comparing(x, true)), SUBJECT("allclose", comparing(x, false)),

      SUBJECT("quantize", quantizing(x)), SUBJECT("dequantize", dequantizing(x)),
      LAYER(FakeQuantize), LAYER(DynamicFakeQuantize), LAYER(FixedQParamsFakeQuantize, 0.02, 128),
      SUBJECT("LearnableFakeQuantize", learnable(x)),
      OBSERVER(MinMaxObserver), OBSERVER(MovingAverageMinMaxObserver), OBSERVER(HistogramObserver),
      SUBJECT("MinMaxObserver/channels", observer(x, MinMaxObserver({.axis = 1}))),
      OBSERVER(PercentileObserver), OBSERVER(MseObserver), OBSERVER(FixedQParamsObserver, 0.02, 128),
  };
  // clang-format on
  return {std::begin(entries), std::end(entries)};
}

}  // namespace bench
