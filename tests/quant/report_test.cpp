#include <cmath>
#include <numeric>
#include <stepgrad/quant.hpp>

#include "support/markup.hpp"
#include "support/scratch.hpp"
#include "support/testing.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

using Recipe = nn::Child<quant::Quantizer>;

/// The statistics of `values`, given to a model's input quantizer in two batches.
quant::TensorStatistics of_input(const Tensor& values, const quant::QuantizerFactory& recipe) {
  nn::Linear model(1, 1);
  const Tensor x = values.view({-1, 1});
  quant::prepare(model, x, {.weight_bits = quant::unquantized, .activation_quantizer = recipe});
  return quant::tensor_statistics(model, chunk(x, 2)).at(0);
}

quant::QuantizerFactory fixed(double scale, double zero_point, const quant::GridSpec& spec) {
  return [=](const quant::Target&) -> Recipe {
    return quant::FixedQParamsFakeQuantize(scale, zero_point, spec);
  };
}

double total(const std::vector<double>& counts) {
  return std::accumulate(counts.begin(), counts.end(), 0.0);
}

/// Rounds to 1, 2, 4 or 8, which no grid holds.
struct PowersOfTwo : quant::Quantizer {
  PowersOfTwo() : Quantizer({.quant_max = 3}) {}
  quant::Grid grid() const override { throw Error("not uniform"); }
  Tensor apply(const Tensor& x) override { return pow(2, round(log2(clamp(x, 1, 8)))); }
};

/// Trained for one batch, with a layer of that name.
nn::Sequential small_model(const std::string& name, const Tensor& x,
                           const quant::PrepareOptions& options = {.weight_bits = 4}) {
  manual_seed(0);
  nn::Sequential model;
  model.append(name, nn::Linear(4, 16));
  model.append(
      "rest", nn::sequential(nn::BatchNorm1d(16), nn::ReLU(), nn::Dropout(0.5), nn::Linear(16, 3)));
  quant::prepare(model, x, options);
  sum(model(x)).backward();
  return model;
}

}  // namespace

TEST_CASE("uniform values on a grid of b bits have an SNR of 6.02 b dB") {
  const Tensor x = (arange(16000, float32) + 0.5) / 1000 - 8;
  const quant::TensorStatistics found =
      of_input(x, fixed(1, 7.5, {.scheme = quant::Scheme::float_zero_point, .quant_max = 15}));
  CHECK(found.snr_db == Approx(20 * std::log10(16)).margin(0.01));
  CHECK(found.clipped == 0.0);
  CHECK(found.levels_used == 16);
  CHECK(found.histogram.levels.front() == -7.5);
  CHECK(total(found.histogram.inside) == 16000);
}

TEST_CASE("clipped values and unused levels are counted") {
  // The levels are -1, -0.5 and so on up to 2.5.
  const quant::TensorStatistics found =
      of_input(tensor({-2.0, -1.2, 0.1, 0.2, 2.7, 2.8, 9.0, 0.0}), fixed(0.5, 2, {.quant_max = 7}));
  CHECK(found.clipped == 3.0 / 8);
  CHECK(found.levels_used == 3);
  CHECK(found.levels == 8);
  CHECK(found.histogram.low == Approx(-2));
  CHECK(found.histogram.high == Approx(2.75 + 4).margin(0.01));
  CHECK(found.histogram.clipped.back() == 1);
  CHECK(found.histogram.levels.back() == 2.5);
}

TEST_CASE("a binary quantizer has two levels") {
  const quant::TensorStatistics found =
      of_input(tensor({-0.4, 0.9, 0.6, -1.1}),
               fixed(0.5, 0, quant::GridSpec::symmetric(quant::CodeRange::odd_bits(1))));
  CHECK(found.bits == 1);
  CHECK(found.levels_used == 2);
  CHECK(found.clipped == 0.25);
  CHECK(found.histogram.levels == std::vector{-0.5, 0.5});
}

TEST_CASE("a quantizer with no grid is described by its results") {
  const quant::TensorStatistics found = of_input(
      tensor({1.0, 1.1, 3.5, 9.0}), [](const quant::Target&) -> Recipe { return PowersOfTwo(); });
  CHECK(found.snr_db == Approx(10 * std::log10((1 + 1.21 + 12.25 + 81) / (0.01 + 0.25 + 1))));
  CHECK_FALSE(found.clipped);
  CHECK(found.histogram.levels == std::vector<double>{1, 4, 8});
  CHECK(found.levels_used == 3);
}

TEST_CASE("channels with their own scales share one axis of codes") {
  nn::Linear model(3, 2);
  {
    const NoGrad no_grad;
    model.weight->copy_(tensor({7.0, -1.0, 0.0, 700.0, -700.0, 100.0}).view({2, 3}));
  }
  quant::prepare(model, {},
                 {.weight_bits = 4,
                  .activation_bits = quant::unquantized,
                  .weight_quantizer = quant::observed});
  model(ones({1, 3}));
  const quant::TensorStatistics found = quant::tensor_statistics(model, ones({1, 3})).at(0);
  CHECK(found.histogram.in_codes);
  CHECK(found.histogram.low == Approx(-7));
  CHECK(found.levels_used == 5);
  CHECK(found.bytes == 3 + 2 * 4);
}

TEST_CASE("a report has a histogram for each quantizer, whatever its kind") {
  const Tensor x = randn({32, 4});
  const quant::QuantizerFactory powers = [](const quant::Target&) -> Recipe {
    return PowersOfTwo();
  };
  std::vector<quant::PrepareOptions> all{
      {.weight_bits = 2, .activation_bits = 16},
      {.weight_quantizer = quant::per_group(3), .activation_quantizer = quant::dynamic_per_row},
      {.weight_quantizer = powers, .activation_quantizer = powers},
      {.activation_bits = quant::unquantized}};
  for (const quant::Method& method : quant::methods()) {
    const int bits = method.only_bits > 0 ? method.only_bits : 4;
    all.push_back(quant::options_for_method(method.name, bits, bits));
  }
  for (const quant::PrepareOptions& options : all) {
    nn::Sequential model = small_model("first", x, options);
    quant::History history;
    history.add_scales(model, 1);
    const std::string page = quant::report_html(model, x, {.history = &history});
    CHECK(all_between(page, ">count<", ">").size() == quant::quantized_tensors(model).size());
    CHECK(all_between(page, ">mean scale<", ">").size() == history.curves().size());
    for (const quant::TensorStatistics& found : quant::tensor_statistics(model, x)) {
      INFO(found.path << ", " << found.method);
      CHECK((found.levels_used.value_or(1) > 0 && found.levels_used <= found.levels));
      CHECK(found.levels_used.has_value() != found.histogram.levels.empty());
      CHECK(total(found.histogram.inside) + total(found.histogram.clipped) == found.count);
    }
    CHECK_THAT(page, !mentions("nan") && !mentions("<script") && !mentions("src="));
  }
}

TEST_CASE("a report names the layer that hurts most") {
  const Tensor x = randn({64, 4});
  nn::Sequential model = small_model("first", x, {.overrides = {{"rest.3", 2}}});
  CHECK_THAT(quant::report_html(model, x), mentions("<b>rest.3.weight</b> hurts most"));
  CHECK_THAT(quant::report_html(model, x, {.damage = nullptr}), !mentions("hurts most"));
  CHECK_THAT(quant::report_html(model, x), mentions(">mean squared change of the output<"));
  CHECK_THAT(quant::report_html(model, x, {.damage = quant::divergence}), mentions(", nats<"));
  const quant::Damage undefined = [](const Tensor&, const Tensor&) { return NAN; };
  CHECK_THAT(quant::report_html(model, x, {.damage = undefined}), mentions("Not measured"));
}

TEST_CASE("leaving one quantizer out measures from the model with all of them on") {
  const Tensor x = randn({64, 4});
  nn::Sequential model =
      small_model("first", x, {.weight_bits = 2, .activation_bits = quant::unquantized});
  const quant::Sensitivity worst = quant::sensitivity(model, x, {.leave_one_out = true}).at(0);
  const Tensor all_on = model.eval()(x);
  worst.quantized.quantizer->enable_fake_quant(false);
  CHECK(worst.damage == Approx(nn::mse_loss(model(x), all_on).item()));
}

TEST_CASE("making a report changes nothing") {
  const Tensor x = randn({32, 4});
  nn::Sequential model = small_model("first", x);
  model.get_submodule("rest.0").eval();
  model.get_submodule("rest").get_submodule("3").zero_grad();
  nn::DataLoader loader(100 * x, {},
                        {.batch_size = 8, .shuffle = true, .transform = [](const Tensor& b) {
                           return b + randn_like(b);
                         }});
  const Scratch folder;
  const auto everything = [&] {
    nn::Checkpoint{{"model", model}, {"loader", loader}}.save(folder.path("state"));
    std::string state = folder.read("state");
    for (const auto& [path, module] : model.named_modules())
      state += module->is_training() ? 't' : 'e';
    for (const Tensor& p : model.parameters())
      state += p.grad().defined() ? to_string(p.grad()) : "-";
    return state;
  };
  const std::string before = everything();
  quant::write_report(model, loader, folder.path("report.html"));
  quant::model_to_dot(model, x);
  CHECK_THROWS(quant::write_report(model, ones({2, 5}), folder.path("report.html")));
  CHECK((everything() == before));
  CHECK((folder.read("report.html") == quant::report_html(model, loader)));
}

TEST_CASE("names stay text in a report") {
  const Tensor x = randn({32, 4});
  const auto page = [&](const std::string& name) {
    nn::Sequential model = small_model(name, x);
    quant::History history;
    history.add(name, name, 1, 0.5);
    history.add_scales(model, 1);
    return quant::report_html(
        model, x,
        {.title = name, .facts = {{name, name}}, .history = &history, .step_label = name});
  };
  // As long, since the room that labels leave sets the number of ticks.
  CHECK(skeleton(page(hostile_name)) == skeleton(page(std::string(hostile_name.size(), 'x'))));
  CHECK_THAT(page("a<b"), mentions("a&lt;b.weight"));
}

TEST_CASE("a report needs a prepared model that has seen data") {
  nn::Linear model(4, 2);
  CHECK_THROWS_WITH(quant::report_html(model, ones({2, 4})),
                    mentions("report: the model is not prepared"));
  quant::prepare(model, ones({2, 4}));
  CHECK_THROWS_WITH(quant::report_html(model, ones({2, 4})), mentions("has seen no data"));
}

TEST_CASE("a history goes on after a checkpoint as if it had never stopped") {
  const Scratch folder;
  quant::History history, resumed;
  nn::Checkpoint{{"history", history}}.save(folder.path("empty"));
  history.add("loss", "train", 1, 0.1);
  history.add("", hostile_name, 1, INFINITY);
  nn::Checkpoint{{"history", history}}.save(folder.path("state"));

  resumed.add("stale", "", 0, 0);
  nn::Checkpoint{{"history", resumed}}.load(folder.path("state"));
  resumed.add("loss", "train", 2, 0.05);
  const std::vector<quant::History::Curve> curves = resumed.curves();
  REQUIRE(curves.size() == 2);
  CHECK(curves[0].steps == std::vector<double>{1, 2});
  CHECK(curves[0].values == std::vector{0.1, 0.05});
  CHECK(curves[1].name == hostile_name);

  nn::Checkpoint{{"history", resumed}}.load(folder.path("empty"));
  CHECK(resumed.curves().empty());
  nn::StateDict damaged = history.state_dict();
  damaged.set("points", tensor({7.0, 1.0, 1.0}, float64));
  resumed.load_state_dict(damaged);
  CHECK_THROWS_WITH(resumed.curves(), mentions("damaged"));
}

TEST_CASE("the model's graph shows ops, parameters and quantizers") {
  const Tensor x = randn({5, 4});
  nn::Sequential model = small_model("first", x);
  const std::string dot = quant::model_to_dot(model, x);
  const auto id = [&](const std::string& label) {
    const size_t end = dot.find(" [label=\"" + label + "\"");
    REQUIRE(end != std::string::npos);
    const size_t start = dot.rfind('n', end);
    return dot.substr(start, end - start);
  };
  const std::string quantizer = id(R"(fake_quantize\nfirst.weight_fake_quant\n[16, 4], 4-bit)");
  CHECK_THAT(dot, mentions(id(R"(first.weight\n[16, 4])") + " -> " + quantizer + ";"));
  CHECK_THAT(dot, mentions(quantizer + " -> " + id(R"(linear\nfirst\n[5, 16])") + ";"));
  CHECK_THAT(dot, !mentions("scale"));
}

TEST_CASE("the autograd graph has each node once, however deep it is") {
  Tensor y = ones({2}).requires_grad_();
  for (int i = 0; i < 20000; ++i) y = y * y;
  const std::string dot = quant::autograd_to_dot(y);
  CHECK(all_between(dot, "label=", ",").size() == 20001);
  CHECK(all_between(dot, " -> ", ";").size() == 40000);
  CHECK_THROWS_WITH(quant::autograd_to_dot(ones({2})), mentions("no graph"));
}

TEST_CASE("names stay text in both graphs") {
  const Tensor x = randn({5, 4});
  nn::Sequential model = small_model("a\"];\\\n&lt;", x);
  const std::string label = "label=\"a\\\"];\\\\\uFFFD&amp;lt;.weight\\n[16, 4]\"";
  CHECK_THAT(quant::model_to_dot(model, x), mentions(label));
  CHECK_THAT(quant::autograd_to_dot(model(x), model), mentions(label));
}
