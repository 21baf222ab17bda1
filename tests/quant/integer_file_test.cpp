#include <stepgrad/quant/integer/json.hpp>

#include "support/every_kind.hpp"
#include "support/scratch.hpp"
#include "support/testing.hpp"
#include "support/trials.hpp"
#include "zoo/workloads.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using namespace stepgrad::quant;
using integer::Program;

namespace {

constexpr int64_t plenty = 1 << 28;  // Of memory.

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

TEST_CASE("a loaded model saves the same bytes") {
  const Scratch scratch;
  const IntegerModel model = every_kind_of_layer();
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

TEST_CASE("another kind of file, or another version, is refused") {
  const Scratch scratch;
  every_kind_of_layer().save(scratch.path("model"));
  const auto load_as = [&](const FileFormat& format) {
    save_safetensors(scratch.path("other"),
                     {load_safetensors(scratch.path("model")).tensors, {}, format});
    IntegerModel::load(scratch.path("other"));
  };
  CHECK_NOTHROW(load_as({"integer_model", 1}));
  CHECK_THROWS_WITH(load_as({"integer_model", 2}), mentions("version 2"));
  CHECK_THROWS_WITH(load_as({}), mentions("expected 'integer_model'"));
}

TEST_CASE("a small file that needs much memory loads only if that is allowed") {
  auto model = nn::sequential(nn::Conv1d(1, 64, 1), nn::ReLU());
  prepare(model, ones({1, 1, 7}));
  model(randn({2, 1, 7}));
  Program program = convert(model).program();
  for (integer::Value& value : program.values) value.shape[2] = 1 << 21;
  const Scratch scratch;
  IntegerModel(program).save(scratch.path("model"));
  CHECK(scratch.read("model").size() < 4000);
  CHECK_THROWS_WITH(IntegerModel::load(scratch.path("model")), mentions("larger max_bytes"));
  CHECK_NOTHROW(IntegerModel::load(scratch.path("model"), {.max_bytes = int64_t{2} << 30}));
}

TEST_CASE("a small model for large images loads by default") {
  auto model = nn::sequential(nn::Conv2d(1, 64, 1), nn::ReLU(), nn::Conv2d(64, 64, 1));
  prepare(model, ones({1, 1, 7, 7}));
  model(randn({2, 1, 7, 7}));
  Program program = convert(model).program();
  for (integer::Value& value : program.values) value.shape[2] = value.shape[3] = 512;
  const Scratch scratch;
  IntegerModel(program).save(scratch.path("model"));
  CHECK_NOTHROW(IntegerModel::load(scratch.path("model")));
}

TEST_CASE("a float part is checked, and its memory counted, before it runs") {
  const auto one_op = [](const integer::FloatOp& op, const std::vector<Shape>& shapes) {
    Program program;
    for (const Shape& shape : shapes) {
      program.inputs.push_back(static_cast<int>(program.values.size()));
      program.values.push_back(
          {shape, memory_order(shape.size(), MemoryFormat::contiguous), float32});
    }
    program.output = static_cast<int>(shapes.size());
    program.values.push_back({{1, 2}, {0, 1}, float32});
    program.layers.push_back({"part", op, program.inputs, program.output});
    return IntegerModel(program, plenty);
  };
  CHECK_NOTHROW(one_op({"exp"}, {{1, 2}}));
  CHECK_THROWS_WITH(one_op({"exp"}, {{1, 3}}), mentions("part") && mentions("exp gave"));
  CHECK_THROWS_WITH(one_op({"softmax"}, {{1, 2}}), mentions("dim"));
  CHECK_THROWS_AS(one_op({"add"}, {{1, 2}}), ValueError);

  constexpr int64_t n = 1 << 15;
  const Shape row{1, 1, n}, column{1, n, 1};
  const auto too_much = mentions("max_bytes");
  CHECK_THROWS_WITH(one_op({"add"}, {row, column}), too_much);
  CHECK_THROWS_WITH(one_op({"matmul"}, {column, row}), too_much);
  CHECK_THROWS_WITH(one_op({"linear"}, {column, column}), too_much);
  CHECK_THROWS_WITH(one_op({"embedding"}, {row, row}), too_much);
  CHECK_THROWS_WITH(one_op({"index_select", {{"dim", int64_t{1}}}}, {row, row}), too_much);
  CHECK_THROWS_WITH(one_op({"scaled_dot_product_attention"}, {column, column, column}), too_much);
  CHECK_THROWS_WITH(one_op({"pad", {{"pad", Shape{n, 0, n, 0}}}}, {{1, 2}}), too_much);
  CHECK_THROWS_WITH(one_op({"adaptive_max_pool", {{"output_size", Shape{n / 4}}}}, {{1, 1, 1, 1}}),
                    too_much);
}

TEST_CASE("a layer's name cannot steer the terminal that its model is printed on") {
  Program program = every_kind_of_layer().program();
  program.layers[0].name = "\x1b[2J\nreturn";
  CHECK_THAT(to_string(program), mentions("# \\x1b[2J\\x0areturn\n"));
}

TEST_CASE("a label that a file cannot hold is refused") {
  Program program = every_kind_of_layer().program();
  program.labels[0] = "\xff";
  CHECK_THROWS_WITH(IntegerModel(program).file_size(), mentions("UTF-8"));
}

TEST_CASE("a wrong graph is refused, or runs") {
  const integer::JsonProgram stored = integer::to_json(every_kind_of_layer().program());
  const std::string& graph = stored.graph;
  CHECK_THROWS_WITH(integer::from_json({"[1,", stored.data}, plenty), mentions("malformed"));
  CHECK_THROWS_WITH(integer::from_json({std::string(100'000, '['), stored.data}, plenty),
                    mentions("nested"));
  CHECK_THROWS_WITH(integer::from_json({graph, stored.data.narrow(0, 0, 9)}, plenty),
                    mentions("within the data"));
  CHECK_THROWS_WITH(integer::from_json({graph, stored.data}, 10'000), mentions("max_bytes"));

  const std::array numbers{"-1", "0", "1", "2", "7", "300", "2147483647", "9223372036854775807"};
  const Tensor x = every_kind_inputs();
  manual_seed(0);
  int trials = 0, refused = 0;
  for (size_t end = 0, start = 0; (start = graph.find_first_of("0123456789", end)) != graph.npos;
       ++trials) {
    end = graph.find_first_not_of("0123456789", start);
    const std::string wrong = graph.substr(0, start) + numbers[pick(0, 7)] + graph.substr(end);
    try {
      IntegerModel(integer::from_json({wrong, stored.data}, plenty), plenty)(x);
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
      {"table entries", [](Program& p) { first<integer::LookupTable>(p).entries.pop_back(); }},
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
  const IntegerModel model = every_kind_of_layer();
  for (const auto& [reason, spoil] : faults) {
    INFO(reason);
    Program program = model.program();
    spoil(program);
    CHECK_THROWS_WITH(IntegerModel(program), mentions(reason));
  }
}
