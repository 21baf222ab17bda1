#include <numeric>
#include <stepgrad/core/io/safetensors.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/error.hpp>
#include <stepgrad/core/tensor/float16.hpp>

#include "support/fixture.hpp"
#include "support/scratch.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

std::string file_of(const std::string& header, const std::string& data = "") {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + data;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape +
         R"(],"data_offsets":[)" + offsets + "]}";
}

}  // namespace

TEST_CASE("safetensors reads every dtype, scalars and empty tensors as Python wrote them") {
  const Fixture io("io");
  const Tensor values = tensor({0, 1, 2, 3, 100, 127}).reshape({2, 3});
  for (const DType dtype : {bool_, uint8, int8, int16, int32, int64, float32, float64})
    check_equal(io[to_string(dtype)], values.to(dtype));
  check_equal(io["uint16"], tensor({1, 65535}, int32));
  check_equal(io["uint32"], tensor({1, 4294967295}));
  check_equal(io["scalar"], scalar_tensor(2.5));
  check_equal(io["empty"], zeros({2, 0, 3}));
  check_equal(io["values_float16"], io["values_float16_widened"]);
  check_equal(io["values_bfloat16"], io["values_bfloat16_widened"]);
  io.check("transpose", [](const Inputs& x) { return x[0].t(); });
}

TEST_CASE("half precision rounds as PyTorch does, and every half survives a round trip") {
  const Fixture io("io");
  check_equal(round_to_float16(io["values"]), io["values_float16_widened"]);
  std::vector<int16_t> patterns(0x7C01);  // From zero to infinity.
  for (const int first : {0, -0x8000}) {
    std::iota(patterns.begin(), patterns.end(), first);
    check_equal(to_float16_bits(from_float16_bits(tensor(patterns))), tensor(patterns));
  }
}

TEST_CASE("safetensors keeps order, values and metadata, in memory and in a file") {
  const TensorFile file{{{"z \"\n\xC3\xA9", tensor({1, 2, 3}, int8)},
                         {"a", tensor({1.0, 2.0, 3.0, 4.0}).reshape({2, 2}).t()},
                         {"", zeros({0}, bool_)},
                         {"half", tensor({0.5, -3.0})}},
                        {{"note", "a\\b"}}};
  const SafetensorsWriteOptions options{.float16 = {"half"}};
  const Scratch scratch;
  save_safetensors(scratch.path("f"), file, options);
  CHECK(scratch.read("f") == encode_safetensors(file, options));

  const TensorFile loaded = load_safetensors(scratch.path("f"));
  CHECK(loaded.metadata == file.metadata);
  REQUIRE(loaded.tensors.size() == 4);
  auto original = file.tensors.begin();
  for (const auto& [name, value] : loaded.tensors) {
    CHECK(name == original->first);
    check_equal(value, (original++)->second);
  }
  CHECK(decode_safetensors(encode_safetensors({})).tensors.empty());
}

TEST_CASE("safetensors reads unaligned offsets and true bytes other than 1") {
  const auto file = decode_safetensors(
      file_of("{" + entry("f", "F32", "", "1,5") + "," + entry("b", "BOOL", "1", "0,1") + "}",
              std::string("\x07\x00\x00\xC0\x3F", 5)));
  check_equal(file.tensors.at("f"), scalar_tensor(1.5));
  check_equal(file.tensors.at("b").to(uint8), tensor({1}, uint8));
}

TEST_CASE("a file of ours with any byte changed to any other is refused, or reads the same") {
  const std::string good = encode_safetensors({{{"w", tensor({1.0, 2.0})}}, {{"k", "v"}}});
  std::string accepted;
  for (size_t i = 0; i < good.size(); ++i) {
    for (int change = 1; change < 256; ++change) {
      std::string bad = good;
      bad[i] = static_cast<char>(bad[i] ^ change);
      try {
        decode_safetensors(bad);
        accepted += {good[i], bad[i]};
      } catch (const FileError&) {  // NOLINT(bugprone-empty-catch): the expected outcome.
      }
    }
  }
  CHECK(accepted.find_first_not_of(" \t\n\r") == std::string::npos);  // The header's padding.
}

TEST_CASE("a file says its kind and version, and is refused as any other") {
  const std::string bytes = encode_safetensors({.format = {"notes", 3}});
  CHECK(decode_safetensors(bytes).format.kind == "notes");
  CHECK(decode_safetensors(bytes, FileFormat{"notes", 3}).metadata.empty());
  CHECK_THROWS_WITH(decode_safetensors(bytes, FileFormat{"notes", 2}), mentions("version 3"));
  CHECK_THROWS_WITH(decode_safetensors(bytes, FileFormat()), mentions("kind is 'notes'"));
  CHECK_THROWS_WITH(decode_safetensors(encode_safetensors({.format = {.version = 2}})),
                    mentions("version 2"));
  CHECK_THROWS_WITH(encode_safetensors({.metadata = {{"stepgrad.kind", ""}}}),
                    mentions("reserved"));

  CHECK(decode_safetensors(file_of("{}"), FileFormat()).tensors.empty());
  CHECK_THROWS_WITH(decode_safetensors(file_of(R"({"__metadata__":{"stepgrad.kind":"notes"}})")),
                    mentions("checksum"));
}

TEST_CASE("safetensors refuses a header that does not describe its file") {
  const auto refuses = [](const std::string& entries, const std::string& reason) {
    CHECK_THROWS_WITH(decode_safetensors(file_of("{" + entries + "}", "1234")), mentions(reason));
  };
  const std::string whole = entry("a", "U8", "4", "0,4");
  refuses(entry("a", "U8", "1000000000000", "0,1000000000000"), "the file holds 4");
  refuses(entry("a", "F32", "4611686018427387905", "0,4"), "does not fit");
  refuses(entry("a", "U8", "4", "4,0"), "does not fit");
  refuses(entry("a", "U8", "-4", "0,4"), "negative");
  refuses(entry("a", "U8", "1,1,1,1,1,1,1,1,4", "0,4"), "more than 8");
  refuses(entry("a", "F8_E4M3", "4", "0,4"), "F8_E4M3");
  refuses(entry("a", "U8", "3", "1,4"), "gap");
  refuses(whole + "," + entry("b", "U8", "4", "0,4"), "overlap");
  refuses(whole + "," + whole, "twice");
  refuses(R"("a":{"dtype":"U8"})", "lacks");
  refuses(R"("__metadata__":{"k":1},)" + whole, "a number");
  refuses(R"("a":{"shape":)" + std::string(100000, '['), "a list");
}

TEST_CASE("a save that fails leaves the old file and nothing else") {
  const Scratch scratch;
  const std::string path = scratch.write("f", "old");
  CHECK_THROWS_WITH(save_safetensors(path, {{{"\xFF", ones({1})}}}), mentions("UTF-8"));
  CHECK_THROWS_WITH(save_safetensors(path, {{{"__metadata__", ones({1})}}}), mentions("reserves"));
  CHECK_THROWS_WITH(save_safetensors(path, {}, {.float16 = {"w"}}), mentions("'w'"));
  CHECK(scratch.read("f") == "old");
  CHECK(scratch.names() == std::vector<std::string>{"f"});
  CHECK_THROWS_WITH(save_safetensors(scratch.path("none/f"), {}), mentions("none/f"));
  CHECK_THROWS_WITH(save_safetensors(scratch.path(""), {}), mentions("ordinary file"));
  CHECK_THROWS_WITH(load_safetensors(scratch.path("")), mentions("ordinary file"));
  CHECK_THROWS_WITH(load_safetensors(path), mentions(path) && mentions("safetensors"));
}
