#include <stepgrad/core.hpp>

#include "support/fixture.hpp"
#include "support/scratch.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

std::string numpy_file(const std::string& name) {
  const Tensor bytes = Fixture("npy")["file/" + name];
  return {static_cast<const char*>(bytes.raw_data()), static_cast<size_t>(bytes.numel())};
}

std::string with_header(const std::string& dictionary, const std::string& data = "") {
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(dictionary.size()) + '\0' +
         dictionary + data;
}

std::string of_shape(const std::string& shape) {
  return with_header("{'descr': '<f4', 'fortran_order': False, 'shape': " + shape + ", }");
}

}  // namespace

TEST_CASE("npy files of every ordinary dtype, order and version give NumPy's values") {
  const Scratch scratch;
  const TensorMap expected = Fixture("npy").tensors().under("values/");
  REQUIRE(expected.size() == 29);
  for (const auto& [name, values] : expected) {
    CAPTURE(name);
    check_equal(read_npy(scratch.write("a.npy", numpy_file(name))).to(float64), values);
  }
  const auto dtype = [&](const char* name) {
    return read_npy(scratch.write("a.npy", numpy_file(name))).dtype();
  };
  CHECK(dtype("<b1 C") == bool_);
  CHECK(dtype(">u1 F") == uint8);
  CHECK(dtype(">u2 F") == int32);
  CHECK(dtype("<u4 C") == int64);
  CHECK(dtype("<f2 C") == float32);
}

TEST_CASE("a large big-endian npy file is read whole on any number of threads") {
  const Scratch scratch;
  std::string data;
  for (int i = 0; i < 200'001; ++i) data += {0, char(i >> 16), char(i >> 8), char(i)};
  const std::string path = scratch.write(
      "a.npy", with_header(R"({"shape":(200001L,),"fortran_order":False,"descr":">i4"})", data));
  with_threads(GENERATE(1, 3), [&] { check_equal(read_npy(path), arange(200'001, int32)); });
}

TEST_CASE("npy strings become UTF-8") {
  const Scratch scratch;
  const std::string path = scratch.write("a.npy", numpy_file(GENERATE("<U", ">U", "S")));
  CHECK(npy_holds_text(path));
  CHECK(read_npy_text(path) == std::vector<std::string>{"cat", "émeu", "猫"});
  CHECK_THROWS_WITH(read_npy(path), mentions("strings"));
}

TEST_CASE("an npy file that cannot be read is refused with the reason, before any allocation") {
  const Scratch scratch;
  const std::pair<std::string, std::string> cases[] = {
      {numpy_file("complex"), "'<c16'"},
      {numpy_file("objects"), "Python objects"},
      {numpy_file("records"), "named fields"},
      {numpy_file("vector") + "x", "but it holds 25"},
      {"PK\x03\x04 and so on", "unzip"},
      {"1,2,3", "does not begin"},
      {std::string("\x93NUMPY\x04\x00\x00\x00", 10), "version 4.0"},
      {std::string("\x93NUMPY\x02\x00\xff\xff\xff\x7f", 12), "header of 2147483647 bytes"},
      {of_shape("(1000000, 1000000)"), "4000000000000 bytes, but it holds 0"},
      {of_shape("(4611686018427387904, 4, 0)"), "impossible shape"},
      {of_shape("(99999999999999999999,)"), "malformed"},
      {of_shape("(-1,)"), "malformed"},
      {of_shape("(1, 1, 1, 1, 1, 1, 1, 1, 0)"), "more than 8 axes"},
      {with_header("{'descr': '<f4', 'shape': (0,)}"), "malformed"}};
  const int64_t allocations = memory_stats().system_allocations;
  for (const auto& [bytes, reason] : cases)
    CHECK_THROWS_WITH(read_npy(scratch.write("bad.npy", bytes)),
                      mentions("bad.npy") && mentions(reason));
  CHECK(memory_stats().system_allocations == allocations);

  const std::string huge =
      with_header("{'descr': '<u8', 'fortran_order': False, 'shape': ()}", std::string(8, '\xff'));
  CHECK_THROWS_WITH(read_npy(scratch.write("bad.npy", huge)), mentions("2^63"));
}

TEST_CASE("an npy file that is cut short anywhere is refused") {
  const Scratch scratch;
  const std::string whole = numpy_file(">f4 F");
  for (size_t length = 0; length < whole.size(); ++length)
    CHECK_THROWS_AS(read_npy(scratch.write("a.npy", whole.substr(0, length))), FileError);
}
