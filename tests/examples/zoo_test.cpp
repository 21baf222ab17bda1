#include <map>

#include "support/testing.hpp"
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
    for (int step = 0; step < 40; ++step) {
      optimizer.zero_grad();
      const Tensor loss = workload.loss(model(batch.x), batch.y);
      loss.backward();
      optimizer.step();
      losses.push_back(loss.item());
    }
    CHECK(losses.back() < 0.8 * losses.front());
  }
}

TEST_CASE("an unknown workload is refused with the known names") {
  CHECK_THROWS_WITH(zoo::workload("vgg"), mentions("'vgg'") && mentions("resnet8"));
}
