#include <map>

#include "support/testing.hpp"
#include "zoo/layer_list.hpp"
#include "zoo/workloads.hpp"

using namespace stepgrad;

TEST_CASE("the reference models have their stated sizes") {
  const std::map<std::string, int64_t> expected = {{"spiral", 1251}, {"mlp", 235146},
                                                   {"cnn", 421738},  {"resnet8", 77946},
                                                   {"dscnn", 23180}, {"gpt", 826208}};
  std::map<std::string, int64_t> found;
  for (const zoo::Workload& workload : zoo::workloads()) {
    for (const Tensor& p : workload.make_model()->parameters()) found[workload.name] += p.numel();
  }
  CHECK(found == expected);
}

TEST_CASE("every reference model learns a batch, in float and at 8 and 4 bits") {
  const int bits = GENERATE(as<int>(), quant::unquantized, 8, 4);
  for (const zoo::Workload& workload : zoo::workloads()) {
    CAPTURE(workload.name, bits);
    manual_seed(1);
    const auto model = workload.make_model();
    const nn::Batch batch = workload.random_batch(4);
    if (bits != quant::unquantized) {
      quant::prepare(
          *model, batch.x,
          {.weight_bits = bits, .activation_bits = bits, .overrides = workload.overrides});
    }
    CHECK(model(batch.x).size(-1) == workload.classes);
    nn::Adam optimizer(model->parameters(), {.lr = 3e-3});
    std::vector<double> losses;
    const auto has_learned = [&] { return losses.size() > 2 && losses.back() < 0.8 * losses[0]; };
    while (losses.size() < 40 && !has_learned()) {
      optimizer.zero_grad();
      const Tensor loss = workload.loss(model(batch.x), batch.y);
      loss.backward();
      optimizer.step();
      losses.push_back(loss.item());
    }
    CHECK(has_learned());
  }
}

TEST_CASE("an unknown workload is refused with the known names") {
  CHECK_THROWS_WITH(zoo::workload("vgg"), mentions("'vgg'") && mentions("resnet8"));
}

TEST_CASE("the zoo's models fit examples of any shape, and convert to integers") {
  for (const Shape& input : {Shape{5}, Shape{2, 9}, Shape{3, 7, 1}, Shape{1, 3, 4, 5}}) {
    Shape shape = input;
    shape.insert(0, 4);
    const Tensor x = randn(shape);
    for (const auto make : {zoo::spiral, zoo::cnn, zoo::resnet8, zoo::dscnn}) {
      CAPTURE(to_string(input));
      nn::Sequential model = make({input, 7});
      quant::prepare(model, x);
      model(x);
      CHECK(quant::convert(model)(x).shape() == Shape{4, 7});
    }
  }
}

TEST_CASE("a layer list gives the model that it spells out") {
  const auto shapes = [](const nn::Module& model) {
    std::string all;
    for (const Tensor& parameter : model.parameters()) all += to_string(parameter.shape());
    return all;
  };
  const std::string cnn = "conv:32,bn,relu,pool, conv:64:3:1,bn,relu,pool:2, linear:128,relu";
  CHECK(shapes(zoo::from_layer_list(cnn, {{1, 28, 28}, 10})) == shapes(zoo::cnn()));
  CHECK(shapes(zoo::from_layer_list(cnn + ",Linear:10", {{1, 28, 28}, 10})) == shapes(zoo::cnn()));

  auto signal =
      zoo::from_layer_list("conv:4:6:2 gelu depthwise avgpool:3 gap dropout:0.1", {{40}, 2});
  CHECK(shapes(signal) == "[4, 1, 6][4][4, 1, 3][4][2, 4][2]");
  CHECK(signal(randn({3, 40})).shape() == Shape{3, 2});
}

TEST_CASE("a bad layer list is refused at its layer, before anything is allocated") {
  const std::pair<const char*, const char*> cases[] = {
      {"relu,dense:8", "layer 2 of the list, 'dense:8': expected one of linear:WIDTH"},
      {"linear", "whole number"},
      {"linear:2.5", "whole number"},
      {"conv:8:3:0", "whole number"},
      {"relu:1", "expected relu"},
      {"dropout:2", "Dropout"},
      {"pool:4,pool:4", "layer 2"},
      {"conv:8:1000000", "134217728 weights"},
      {"conv:1048576", "67108864 values"},
      {"conv:8::2", "expected conv:CHANNELS"},
      {"linear:4096,linear:4096,linear:1000000", "layer 3"}};
  empty_cache();
  const int64_t allocations = memory_stats().system_allocations;
  for (const auto& [list, reason] : cases)
    CHECK_THROWS_WITH(zoo::from_layer_list(list, {{1, 12, 12}, 2}), mentions(reason));
  CHECK(memory_stats().system_allocations == allocations);
}
