#include <set>
#include <stepgrad/quant/integer/json.hpp>

#include "support/random_model.hpp"
#include "support/scratch.hpp"
#include "support/testing.hpp"
#include "support/trials.hpp"
#include "zoo/workloads.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using namespace stepgrad::quant;
using integer::Program;

namespace {

constexpr const char* stored_model = "fixtures/integer_v1.safetensors";
constexpr const char* stored_results = "fixtures/integer_v1_results.safetensors";

Tensor tokens() { return (arange(24).reshape({4, 6}) * 0.4).to(int64); }

/// It has every kind of layer. Its float part is a lookup, and so the same on every machine.
IntegerModel every_kind() {
  manual_seed(0);
  Lambda model(
      [](const Tensor& x, const nn::ModuleList& parts) {
        const Tensor a = parts[2](parts[0](x) + parts[1](x));
        const Tensor b =
            pad(a.narrow(1, 0, 1) * tanh(a), {1, 0}).slice(2, {0, {}, 2}).transpose(1, 2);
        return parts[3](cat({b, sigmoid(b)}, 1));
      },
      {nn::Embedding(10, 8), nn::Embedding(10, 8),
       nn::sequential(nn::Conv1d(6, 5, 3), nn::BatchNorm1d(5), nn::ReLU(), nn::MaxPool1d(2)),
       nn::sequential(nn::LayerNorm(5), nn::AvgPool1d(2), nn::Flatten(), nn::Linear(8, 3))});
  const Tensor x = tokens();
  prepare(model, x, {.weight_bits = 3, .overrides = {{"1", 12}}});
  model(x);
  return convert(model, {.allow_float = true, .labels = {"a \"b\"", "ü", ""}});
}

template <class Kind>
Kind& first(Program& program) {
  for (integer::Layer& layer : program.layers) {
    if (auto* op = std::get_if<Kind>(&layer.operation)) return *op;
  }
  throw Error("no such layer");
}

integer::Value& made_by(Program& program, const std::string& kind) {
  for (const integer::Layer& layer : program.layers) {
    if (layer.kind() == kind) return program.values[layer.output];
  }
  throw Error("no such layer");
}

/// Weights at their width, and the constants that come one for each channel.
int64_t payload_bytes(const nn::Module& model, const Program& program) {
  int64_t bits = 0;
  for (const Quantized& entry : quantized_tensors(model)) {
    if (entry.weight.master().defined()) bits += entry.target.bits * entry.weight.master().numel();
  }
  int64_t bytes = bits / 8;
  for (const integer::Layer& layer : program.layers) {
    if (layer.requantization() != nullptr)
      bytes += (4 + 8 + 1) * layer.requantization()->shape.numel();
    if (layer.weight() != nullptr) bytes += 4 * std::ssize(layer.weight()->scale);
    if (const auto* constant = std::get_if<integer::Constant>(&layer.operation))
      bytes += constant->grid ? constant->grid->scale.nbytes() : constant->tensor.nbytes();
  }
  return bytes;
}

}  // namespace

// Hidden. Run it by name once for each new version of the format, and keep the older files.
TEST_CASE("write the stored integer model", "[.]") {
  const IntegerModel model = every_kind();
  model.save(stored_model);
  const Tensor x = tokens();
  save_safetensors(stored_results, {{{"x", x}, {"y", model(x)}}});
}

TEST_CASE("a file of version 1 keeps opening") {
  const TensorMap results = load_safetensors(stored_results).tensors;
  on_every_isa(
      [&] { check_equal(IntegerModel::load(stored_model)(results.at("x")), results.at("y")); });
  const IntegerModel model = IntegerModel::load(stored_model);
  std::set<std::string> kinds;
  for (const integer::Layer& layer : model.program().layers) kinds.insert(layer.kind());
  CHECK(kinds.size() == std::variant_size_v<integer::Operation>);
  CHECK(model.program().labels == std::vector<std::string>{"a \"b\"", "ü", ""});
}

TEST_CASE("a loaded model saves the same bytes") {
  const Scratch scratch;
  const IntegerModel model = every_kind();
  model.save(scratch.path("first"));
  IntegerModel::load(scratch.path("first")).save(scratch.path("second"));
  CHECK(scratch.read("first") == scratch.read("second"));
  CHECK(model.file_size() == std::ssize(scratch.read("first")));
  CHECK_THROWS_AS(model.save(scratch.path("absent/model")), FileError);
  CHECK(scratch.names() == std::vector<std::string>{"first", "second"});
}

TEST_CASE("a file is hardly larger than its packed weights and constants") {
  const zoo::Workload& workload = zoo::workload(GENERATE("mlp", "cnn", "resnet8", "dscnn", "gpt"));
  const int bits = GENERATE(2, 5);
  const auto model = workload.make_model();
  const Tensor x = workload.random_batch(2).x;
  prepare(*model, x, {.weight_bits = bits, .weight_quantizer = observed});
  // As after training, when no two layers' constants are alike.
  for (const Tensor& parameter : model->parameters()) normal_(parameter.detach(), 0, 0.1);
  model(x);
  const IntegerModel integer = convert(*model, {.allow_float = workload.takes_tokens});
  const int64_t payload = payload_bytes(*model, integer.program());
  INFO(workload.name << " at " << bits << " bits has a payload of " << payload);
  CHECK(integer.file_size() <= payload * 102 / 100 + 8000);
}

TEST_CASE("a weight that is used twice is stored once") {
  const nn::Child<nn::Module> layer = nn::Linear(200, 200);
  auto model = nn::sequential(layer, nn::ReLU(), layer);
  prepare(model, ones({1, 200}));
  model(randn({4, 200}));
  CHECK(convert(model).file_size() < 200 * 200 * 3 / 2);
}

TEST_CASE("a truncated or altered file is refused") {
  const Scratch scratch;
  every_kind().save(scratch.path("model"));
  const std::string bytes = scratch.read("model");
  for (size_t i = 0; i < bytes.size(); i += 23) {
    INFO("byte " << i);
    CHECK_THROWS_AS(IntegerModel::load(scratch.write("cut", bytes.substr(0, i))), FileError);
    std::string altered = bytes;
    altered[i] = static_cast<char>(altered[i] ^ 1 << i % 8);
    CHECK_THROWS_AS(IntegerModel::load(scratch.write("altered", altered)), FileError);
  }
}

TEST_CASE("another kind of file, or another version, is refused") {
  const Scratch scratch;
  const auto load_with = [&](const std::string& key, const std::string& value) {
    TensorFile file = load_safetensors(stored_model);
    file.metadata[key] = value;
    save_safetensors(scratch.path("model"), file, {.checksum = true});
    IntegerModel::load(scratch.path("model"));
  };
  CHECK_THROWS_WITH(load_with("stepgrad.version", "2"), mentions("version 2"));
  CHECK_THROWS_WITH(load_with("stepgrad.kind", "state_dict"), mentions("no integer model"));
  CHECK_THROWS_WITH(IntegerModel::load(stored_results), mentions("no checksum"));
}

TEST_CASE("a wrong graph is refused, or runs") {
  const integer::JsonProgram stored = integer::to_json(IntegerModel::load(stored_model).program());
  const std::string& graph = stored.graph;
  CHECK_THROWS_WITH(integer::from_json({"[1,", stored.data}), mentions("malformed"));
  CHECK_THROWS_WITH(integer::from_json({std::string(100'000, '['), stored.data}),
                    mentions("nested"));
  CHECK_THROWS_WITH(integer::from_json({graph, stored.data.narrow(0, 0, 9)}),
                    mentions("within the data"));

  const std::array numbers{"-1", "0", "1", "2", "7", "300", "2147483647", "9223372036854775807"};
  const Tensor x = tokens();
  manual_seed(0);
  int trials = 0, refused = 0;
  for (size_t end = 0, start = 0; (start = graph.find_first_of("0123456789", end)) != graph.npos;
       ++trials) {
    end = graph.find_first_not_of("0123456789", start);
    const std::string wrong = graph.substr(0, start) + numbers[pick(0, 7)] + graph.substr(end);
    try {
      IntegerModel(integer::from_json({wrong, stored.data}))(x);
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > trials / 2);
  CHECK(refused < trials);
}

TEST_CASE("a program that breaks a rule is refused") {
  using namespace integer;
  const std::vector<std::pair<std::string, void (*)(Program&)>> faults{
      {"before it is made", [](Program& p) { std::swap(p.layers.front(), p.layers.back()); }},
      {"made twice", [](Program& p) { p.layers[1].output = p.layers[0].output; }},
      {"before it is made", [](Program& p) { p.output = -1; }},
      {"4 labels", [](Program& p) { p.labels.emplace_back(); }},
      {"each axis",
       [](Program& p) {
         made_by(p, "product").order = {0, 1, 1};
       }},
      {"in order",
       [](Program& p) {
         made_by(p, "product").order = {0, 1, 2};
       }},
      {"shape", [](Program& p) { made_by(p, "product").shape[2] += 1; }},
      {"shape", [](Program& p) { made_by(p, "product").batch_axis = -1; }},
      {"at most", [](Program& p) { made_by(p, "pad").shape[2] = int64_t{1} << 40; }},
      {"scale", [](Program& p) { made_by(p, "sum").scale = NAN; }},
      {"zero", [](Program& p) { made_by(p, "sum").zero = 256; }},
      {"one grid", [](Program& p) { made_by(p, "max_pool").scale *= 2; }},
      {"multipliers", [](Program& p) { first<Product>(p).requantization.multiplier.pop_back(); }},
      {"shift", [](Program& p) { first<Product>(p).requantization.shift[1] = 63; }},
      {"2^53", [](Program& p) { first<Product>(p).requantization.offset[4] = int64_t{1} << 53; }},
      {"the code 256", [](Program& p) { first<Product>(p).requantization.high = {256}; }},
      {"weight code", [](Program& p) { first<Product>(p).weight.top = 3; }},
      {"weight zero", [](Program& p) { first<integer::Embedding>(p).weight.zero[0] = 8; }},
      {"beyond int32", [](Program& p) { first<Sum>(p).factors[0] = 1 << 25; }},
      {"beyond int32", [](Program& p) { first<AveragePool>(p).numerator = 1 << 25; }},
      {"divide", [](Program& p) { first<Normalize>(p).group_size = 3; }},
      {"variance", [](Program& p) { first<Normalize>(p).variance_shift += 4; }},
      {"table entries", [](Program& p) { first<integer::Table>(p).entries.pop_back(); }},
      {"each channel", [](Program& p) { first<MaxPool>(p).minimum.pop_back(); }},
      {"each axis",
       [](Program& p) {
         first<Permute>(p).dims = {0, 1, 3};
       }},
      {"within the input", [](Program& p) { first<integer::Slice>(p).start = 5; }},
      {"holds the input", [](Program& p) { first<Pad>(p).before[2] = 2; }},
      {"shape", [](Program& p) { first<Concat>(p).axis = 2; }},
      {"the code",
       [](Program& p) {
         first<Constant>(p).grid->range = {-1, 1};
       }},
      {"unknown", [](Program& p) { first<FloatOp>(p).name = "cube"; }}};
  const IntegerModel model = IntegerModel::load(stored_model);
  for (const auto& [reason, spoil] : faults) {
    INFO(reason);
    Program program = model.program();
    spoil(program);
    CHECK_THROWS_WITH(IntegerModel(program), mentions(reason));
  }
}
