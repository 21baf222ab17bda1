#include "zoo/workloads.hpp"

#include "zoo/models.hpp"

namespace stepgrad::zoo {

nn::Batch Workload::random_batch(int64_t size) const {
  Shape shape{size};
  for (const int64_t extent : example_shape) shape.push_back(extent);
  if (takes_tokens) return {randint(0, classes, shape), randint(0, classes, shape)};
  const Tensor x = randn(shape);
  return {x.dim() == 4 ? x.contiguous(MemoryFormat::channels_last) : x,
          randint(0, classes, {size})};
}

Tensor Workload::loss(const Tensor& logits, const Tensor& labels) const {
  return takes_tokens ? nn::cross_entropy(logits.flatten(0, 1), labels.flatten())
                      : nn::cross_entropy(logits, labels);
}

const std::vector<Workload>& workloads() {
  static const std::vector<Workload> all = {
      {"spiral", [] { return spiral(); }, 32, {2}, 3},
      {"mlp", [] { return mlp(); }, 128, {784}, 10},
      {"cnn", [] { return cnn(); }, 64, {1, 28, 28}, 10},
      {"resnet8", [] { return resnet8(); }, 32, {3, 32, 32}, 10},
      {"dscnn", [] { return dscnn(); }, 64, {1, 49, 10}, 12},
      {.name = "gpt",
       .make_model = [] { return Gpt(); },
       .batch_size = 16,
       .example_shape = {Gpt::context},
       .classes = Gpt::vocabulary,
       .takes_tokens = true,
       .overrides = {{.pattern = "tokens", .weight_bits = quant::unquantized},
                     {.pattern = "positions", .weight_bits = quant::unquantized}}}};
  return all;
}

const Workload& workload(std::string_view name) {
  std::string names;
  for (const Workload& candidate : workloads()) {
    if (candidate.name == name) return candidate;
    names += " " + candidate.name;
  }
  throw ValueError("workload: got '" + std::string(name) + "', expected one of" + names);
}

}  // namespace stepgrad::zoo
