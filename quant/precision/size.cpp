#include <set>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/precision/size.hpp>
#include <stepgrad/quant/prepare/preparation.hpp>
#include <stepgrad/quant/uniform/diffq.hpp>

namespace stepgrad::quant {
namespace {

/// Visits each weight that is being quantized, and returns the bytes of all other parameters.
int64_t split_parameters(const nn::Module& model, const char* op,
                         FunctionRef<void(const Quantized&)> visit) {
  std::set<uint64_t> counted;
  for (const Quantized& entry : Preparation::of(model, op).tensors) {
    for (const nn::Trainable& own : entry.quantizer->parameters()) counted.insert(own.id());
    if (!entry.is_weight() || !entry.quantizer->fake_quant_enabled()) continue;
    counted.insert(entry.weight.master().id());
    visit(entry);
  }
  int64_t bytes = 0;
  for (const nn::Trainable& parameter : model.parameters())
    bytes += counted.contains(parameter.id()) ? 0 : parameter.nbytes();
  return bytes;
}

}  // namespace

int64_t model_bytes(const nn::Module& model) {
  int64_t packed = 0;
  const int64_t rest = split_parameters(model, "model_bytes", [&](const Quantized& entry) {
    packed += ceil_div(entry.quantizer->stored_bits(entry.target.shape), 8);
  });
  return packed + rest;
}

Tensor model_size(const nn::Module& model) {
  Tensor bits = scalar_tensor(0.0);
  const int64_t rest = split_parameters(model, "model_size", [&](const Quantized& entry) {
    const auto learned_widths = entry.quantizer.as<DiffQFakeQuantize>();
    bits = learned_widths ? bits + learned_widths->size_in_bits()
                          : bits + entry.quantizer->stored_bits(entry.target.shape);
  });
  return (bits / 8 + rest) / (1 << 20);
}

}  // namespace stepgrad::quant
