#include <zlib.h>

#include <stepgrad/core.hpp>

#include "support/scratch.hpp"
#include "support/testing.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;
using namespace std::string_literals;

namespace {

std::string idx(char code, const Shape& shape, const std::string& elements) {
  std::string bytes{0, 0, code, static_cast<char>(shape.size())};
  for (const int64_t size : shape) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes + elements;
}

std::string gzip(const std::string& bytes) {
  const Scratch scratch;
  gzFile file = gzopen(scratch.path("f").c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  return scratch.read("f");
}

Tensor read(const std::string& bytes) { return read_idx(Scratch().write("data", bytes)); }

}  // namespace

TEST_CASE("IDX files of every element type are read, plain and gzipped") {
  const auto check = [](const std::string& bytes, const Tensor& expected) {
    check_equal(read(bytes), expected);
    check_equal(read(gzip(bytes)), expected);
    check_equal(read(gzip(bytes.substr(0, 5)) + gzip(bytes.substr(5))), expected);
  };
  check(idx(0x08, {2, 1, 2}, "\x01\x02\x03\xFF"), tensor({1, 2, 3, 255}, uint8).reshape({2, 1, 2}));
  check(idx(0x09, {1}, "\xFE"), tensor({-2}, int8));
  check(idx(0x0B, {2}, "\x01\x02\xFF\xFE"), tensor({258, -2}, int16));
  check(idx(0x0C, {1}, "\x01\x02\x03\x04"), tensor({0x01020304}, int32));
  check(idx(0x0D, {1}, "\x3F\xC0\0\0"s), tensor({1.5}));
  check(idx(0x0E, {}, "\xC0\x04\0\0\0\0\0\0"s), scalar_tensor(-2.5, float64));
  check(idx(0x08, {0, 28}, ""), zeros({0, 28}, uint8));
}

TEST_CASE("an IDX header that lies is refused before anything is allocated") {
  const int64_t allocations = memory_stats().system_allocations;
  const std::string huge = idx(0x08, {1000000, 1000}, "1234");
  CHECK_THROWS_WITH(read(huge), mentions("[1000000, 1000]") && mentions("holds 4"));
  CHECK_THROWS_WITH(read(gzip(huge)), mentions("gzip can hold"));
  CHECK_THROWS_WITH(read(idx(0x08, {3}, "1234")), mentions("holds 4"));
  CHECK_THROWS_WITH(read(idx(0x08, Shape::filled(4, 0xFFFFFFFF), "")), mentions("impossible"));
  CHECK_THROWS_WITH(read(idx(0x0A, {1}, "1")), mentions("0x0a"));
  CHECK_THROWS_WITH(read("\0\0\x08\x09"s), mentions("9 axes"));
  CHECK_THROWS_WITH(read("<html>Not found</html>"), mentions("expected an IDX file"));
  CHECK(memory_stats().system_allocations == allocations);
}

TEST_CASE("a gzip bomb is not unpacked") {
  const std::string zeros(1 << 22, '\0');
  CHECK_THROWS_WITH(read(gzip(idx(0x08, {1}, zeros))), mentions("holds more"));
  std::string honest = gzip(idx(0x08, {200, 1 << 22}, ""));
  const std::string member = gzip(zeros);
  for (int i = 0; i < 200; ++i) honest += member;
  const int64_t allocations = memory_stats().system_allocations;
  CHECK_THROWS_WITH(read(honest), mentions("32 times its size") && mentions("gunzip"));
  CHECK(memory_stats().system_allocations == allocations);
  std::string padded = gzip(idx(0x08, {20, 1 << 22}, ""));
  for (int i = 0; i < 20; ++i) padded += member;
  CHECK_THROWS_WITH(read(padded + zeros), mentions("a part of it"));
  CHECK(read(gzip(idx(0x08, {1 << 22}, zeros))).numel() == 1 << 22);
}

TEST_CASE("an IDX file that is cut short, damaged or absent is refused") {
  const std::string plain = idx(0x08, {2, 3}, "abcdef");
  for (const std::string& whole : {plain, gzip(plain)}) {
    for (size_t length = 0; length < whole.size(); ++length) {
      INFO(length << " of " << whole.size() << " bytes");
      CHECK_THROWS_AS(read(whole.substr(0, length)), FileError);
    }
  }
  std::string damaged = gzip(plain);
  damaged[damaged.size() - 6] ^= 1;  // In the checksum.
  CHECK_THROWS_WITH(read(damaged), mentions("damaged"));
  CHECK_THROWS_WITH(read_idx(Scratch().path("absent")), mentions("absent"));
}

TEST_CASE("a gzip file that lacks only its checksum is refused, wherever its data ends") {
  for (const int64_t size : {16376, 16384, 32760, 40000, 100000}) {
    const std::string whole = gzip(idx(0x08, {size}, std::string(size, 'x')));
    CHECK(read(whole).numel() == size);
    CHECK_THROWS_WITH(read(whole.substr(0, whole.size() - 8)), mentions("cut short"));
  }
}
