// The structure of exported files. tests/peers/check_onnx.py runs them.
#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <set>

#include "support/onnx_cases.hpp"
#include "support/scratch.hpp"
#include "support/testing.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

constexpr int64_t onnx_uint8 = 2, onnx_int32 = 6, onnx_uint4 = 21;

/// A protobuf message's fields by their numbers, which the comments name as onnx.proto does.
struct Fields {
  explicit Fields(const std::string& bytes = {}) {
    for (protozero::pbf_reader reader(bytes); reader.next();) {
      const int tag = static_cast<int>(reader.tag());
      switch (reader.wire_type()) {
        case protozero::pbf_wire_type::varint: numbers[tag].push_back(reader.get_int64()); break;
        case protozero::pbf_wire_type::fixed32: reader.skip(); break;
        default: texts[tag].push_back(reader.get_string());
      }
    }
  }
  int64_t number(int tag) const { return numbers.at(tag).at(0); }
  const std::string& text(int tag, size_t i = 0) const { return texts.at(tag).at(i); }
  Fields operator[](int tag) const { return Fields(text(tag)); }

  std::map<int, std::vector<int64_t>> numbers;
  std::map<int, std::vector<std::string>> texts;
};

struct OnnxNode : Fields {
  using Fields::Fields;
  const std::string& op() const { return text(4); }
  const std::vector<std::string>& inputs() const { return texts.at(1); }
};

struct Stored : Fields {
  using Fields::Fields;
  int64_t type() const { return number(2); }
  const std::string& bytes() const { return text(9); }
  std::vector<float> floats() const {
    std::vector<float> values(bytes().size() / sizeof(float));
    std::copy(bytes().begin(), bytes().end(), reinterpret_cast<char*>(values.data()));
    return values;
  }
};

struct Exported {
  explicit Exported(const quant::IntegerModel& converted) {
    const Scratch scratch;
    quant::export_onnx(converted, scratch.path("model.onnx"));
    model = Fields(scratch.read("model.onnx"));
    graph = model[7];
    for (const std::string& bytes : graph.texts[1]) {
      nodes.emplace_back(bytes);
      makers[nodes.back().text(2)] = nodes.back();
    }
    for (const std::string& bytes : graph.texts[5])
      constants[Fields(bytes).text(8)] = Stored(bytes);
  }

  std::vector<OnnxNode> all(const std::string& op) const {
    std::vector<OnnxNode> found;
    std::copy_if(nodes.begin(), nodes.end(), std::back_inserter(found),
                 [&](const OnnxNode& node) { return node.op() == op; });
    return found;
  }
  const OnnxNode& source(const OnnxNode& node, size_t i = 0) const {
    return makers.at(node.inputs().at(i));
  }
  const Stored& constant(const OnnxNode& node, size_t i) const {
    return constants.at(node.inputs().at(i));
  }

  Fields model, graph;
  std::vector<OnnxNode> nodes;
  std::map<std::string, OnnxNode> makers;
  std::map<std::string, Stored> constants;
};

quant::IntegerModel converted(const std::string& name) {
  manual_seed(0);
  return onnx_cases().at(name)().convert();
}

quant::IntegerModel ending_in(const std::function<Tensor(const Tensor&)>& function,
                              const quant::PrepareOptions& options = {}) {
  auto model =
      nn::sequential(nn::Linear(4, 2),
                     Lambda([=](const Tensor& x, const nn::ModuleList&) { return function(x); }));
  quant::prepare(model, randn({2, 4}), options);
  model(randn({8, 4}));
  return quant::convert(model, {.allow_float = true, .labels = {"a \"cat\"", "dog\n"}});
}

Tensor unchanged(const Tensor& x) { return x; }

}  // namespace

TEST_CASE("an ONNX file has its versions, a free batch and the labels") {
  const Exported file(ending_in(unchanged));
  CHECK(file.model.number(1) == 10);          // ir_version
  CHECK(file.model[8].number(2) == 21);       // opset_import.version
  CHECK(file.model[14].text(1) == "labels");  // metadata_props
  CHECK(file.model[14].text(2) == R"(["a \"cat\"","dog\n"])");
  for (const int port : {11, 12}) {                  // input, output
    const Fields shape = file.graph[port][2][1][2];  // type.tensor_type.shape
    CHECK(Fields(shape.text(1, 0)).text(2) == "batch");
    CHECK(Fields(shape.text(1, 1)).number(1) == (port == 11 ? 4 : 2));
  }
}

TEST_CASE("each input of a model is an ONNX input") {
  struct Pair : nn::Module {
    nn::Child<nn::Linear> linear = register_module("linear", nn::Linear(4, 2));
    Tensor forward_many(const std::vector<Tensor>& x) override { return linear(x[0]) - x[1]; }
  } model;
  quant::prepare(model, {randn({2, 4}), randn({2, 2})});
  model(randn({8, 4}), randn({8, 2}));
  const Exported file(quant::convert(model));
  CHECK(Fields(file.graph.text(11, 0)).text(1) == "input");
  CHECK(Fields(file.graph.text(11, 1)).text(1) == "input_1");
  CHECK(file.source(file.source(file.all("Sub").at(0), 1)).inputs()[0] == "input_1");
}

TEST_CASE("ONNX weights are the trained codes, two to a byte up to 4 bits") {
  for (const int bits : {2, 4, 5, 8}) {
    const auto model = ending_in(unchanged, {.weight_bits = bits});
    const Exported file(model);
    const Stored& weight = file.constant(file.source(file.all("Gemm").at(0), 1), 0);
    CHECK(weight.type() == (bits <= 4 ? onnx_uint4 : onnx_uint8));
    std::vector<uint8_t> codes;
    for (const uint8_t byte : weight.bytes()) {
      codes.push_back(bits <= 4 ? byte & 15 : byte);
      if (bits <= 4) codes.push_back(byte >> 4);
    }
    CHECK(codes == model.layer("0").weight()->bytes.to_vector<uint8_t>());
  }
}

TEST_CASE("a range narrower than a byte is clipped before QuantizeLinear") {
  const Exported file(converted("narrow_range"));
  const OnnxNode quantize = file.all("QuantizeLinear").at(1);
  const OnnxNode& clip = file.source(quantize);
  REQUIRE(clip.op() == "Clip");
  const float width = file.constant(clip, 2).floats()[0] - file.constant(clip, 1).floats()[0];
  CHECK(std::abs(width / file.constant(quantize, 1).floats()[0] - 7) < 1e-4);
}

TEST_CASE("an int32 bias has the scale of the input times that of the weight") {
  const Exported file(converted("signed_multipliers"));
  const OnnxNode conv = file.all("Conv").at(0);
  CHECK(file.constant(file.source(conv, 2), 0).type() == onnx_int32);
  auto product = file.constant(file.source(conv, 1), 1).floats();
  for (float& scale : product) scale *= file.constant(file.source(conv, 0), 1).floats()[0];
  CHECK(file.constant(file.source(conv, 2), 1).floats() == product);
}

TEST_CASE("a bias that the sums' grid cannot hold is added in float") {
  for (const char* name : {"bias_between_codes", "zero_channel_with_bias"}) {
    const Exported file(converted(name));
    const OnnxNode add = file.all("Add").at(0);
    CHECK(file.source(add).inputs().size() == 2);
    CHECK(std::abs(file.constant(add, 1).floats()[0] - (name[0] == 'b' ? 0.4 : 50)) < 1e-5);
  }
}

TEST_CASE("no export holds a pattern that runtimes get wrong") {
  for (const auto& entry : onnx_cases()) {
    INFO(entry.first);
    Exported file(converted(entry.first));
    for (OnnxNode& node : file.nodes) {
      std::set<std::string> attributes;
      for (const std::string& bytes : node.texts[5]) attributes.insert(Fields(bytes).text(1));
      REQUIRE(!attributes.contains("ceil_mode"));
      REQUIRE((node.op() != "Gemm" || !attributes.contains("alpha")));
      if (!node.op().ends_with("uantizeLinear")) continue;
      REQUIRE(node.inputs().size() == 3);  // It has a zero point.
      const auto scales = file.constant(node, 1).floats();
      REQUIRE(*std::min_element(scales.begin(), scales.end()) > 0);
      REQUIRE((scales.size() == 1 || attributes.contains("axis")));
      if (node.op() != "QuantizeLinear" || node.inputs()[0] == "input") continue;
      REQUIRE(file.constant(node, 2).type() != onnx_uint4);
      REQUIRE(file.source(node).op() != "DequantizeLinear");
    }
  }
}

TEST_CASE("a float part without an ONNX form is refused by path, and the old file stays") {
  const Scratch scratch;
  const std::string path = scratch.write("model.onnx", "old");
  const auto refusal = [&](const quant::IntegerModel& model) -> std::string {
    try {
      quant::export_onnx(model, path);
    } catch (const Error& error) {
      return error.what();
    }
    return "no error";
  };
  const auto summed = ending_in([](const Tensor& x) { return cumsum(x, 1); });
  CHECK(refusal(summed).starts_with("export_onnx: 1 (cumsum): "));
  const auto wide = ending_in([](const Tensor& x) { return softmax(x.to(float64), 1); });
  CHECK(refusal(wide).starts_with("export_onnx: 1 (to): it computes in float64"));
  const auto float_zero = [](const quant::Target&) -> nn::Child<quant::Quantizer> {
    return quant::FakeQuantize(quant::MinMaxObserver({.scheme = quant::Scheme::float_zero_point}));
  };
  CHECK(refusal(ending_in(unchanged, {.weight_quantizer = float_zero}))
            .starts_with("export_onnx: 0 (linear): "));
  CHECK(scratch.read("model.onnx") == "old");
  CHECK(scratch.names().size() == 1);
  CHECK_THROWS_AS(quant::export_onnx(ending_in(unchanged), scratch.path("missing/model.onnx")),
                  FileError);
}
