// An IDX file is two zero bytes, a type code, the rank, a 32-bit size for each axis, and then the
// elements in row-major order. All numbers are big-endian.
#include <zlib.h>

#include <algorithm>
#include <array>
#include <stepgrad/core/io/idx.hpp>
#include <stepgrad/core/io/input_file.hpp>
#include <stepgrad/core/io/raw_array.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {
namespace {

constexpr int64_t max_deflate_ratio = 1032;
// Images shrink about 5 times. Sorted labels shrink far more, but they are small.
constexpr int64_t max_plausible_ratio = 32, gzip_stretch_bytes = int64_t{64} << 20;

/// Reads a gzip file as its contents, and any other as it is. It calls inflate itself, because
/// gzread can take a file that has lost its checksum for a whole one.
class GzipOrPlain {
 public:
  explicit GzipOrPlain(const InputFile& file) : file_(file) {
    std::array<uint8_t, 2> magic{};
    file.read(0, magic.data(), std::min<int64_t>(2, file.size()));
    is_gzip_ = magic[0] == 0x1f && magic[1] == 0x8b;
    STEPGRAD_CHECK(inflateInit2(&zlib_, 16 + MAX_WBITS) == Z_OK, Error, "zlib is out of memory");
  }
  GzipOrPlain(const GzipOrPlain&) = delete;
  GzipOrPlain& operator=(const GzipOrPlain&) = delete;
  ~GzipOrPlain() { inflateEnd(&zlib_); }

  bool is_gzip() const { return is_gzip_; }
  /// Of the file itself.
  int64_t bytes_used() const { return offset_ - zlib_.avail_in; }

  /// Returns whether there were that many bytes.
  bool read(void* to, int64_t bytes) {
    if (!is_gzip_) return take(to, bytes) == bytes;
    zlib_.next_out = static_cast<Bytef*>(to);
    while (bytes > 0) {
      if (zlib_.avail_in == 0) {
        zlib_.next_in = buffer_.data();
        zlib_.avail_in = take(buffer_.data(), std::ssize(buffer_));
      }
      if (at_member_end_) {  // A gzip file may hold several, one after another.
        if (zlib_.avail_in == 0) return false;
        inflateReset(&zlib_);
      }
      const auto wanted = static_cast<uInt>(std::min<int64_t>(bytes, INT32_MAX));
      zlib_.avail_out = wanted;
      const int status = inflate(&zlib_, Z_NO_FLUSH);
      at_member_end_ = status == Z_STREAM_END;
      STEPGRAD_CHECK(status == Z_OK || at_member_end_, FileError,
                     "it is damaged or cut short; fetch it again");
      bytes -= wanted - zlib_.avail_out;
    }
    return true;
  }

 private:
  int64_t take(void* to, int64_t most) {
    const int64_t count = std::min(most, file_.size() - offset_);
    file_.read(offset_, to, count);
    offset_ += count;
    return count;
  }

  const InputFile& file_;
  int64_t offset_ = 0;
  bool is_gzip_, at_member_end_ = false;
  z_stream zlib_{};
  std::vector<Bytef> buffer_ = std::vector<Bytef>(1 << 16);
};

DType dtype_of_code(uint8_t code) {
  switch (code) {
    case 0x08: return uint8;
    case 0x09: return int8;
    case 0x0B: return int16;
    case 0x0C: return int32;
    case 0x0D: return float32;
    case 0x0E: return float64;
    default:
      throw FileError(
          fmt::format("its type code is {:#04x}, expected 0x08, 0x09 or 0x0b to 0x0e", code));
  }
}

Tensor read_idx_tensor(const InputFile& file) {
  GzipOrPlain stream(file);
  const int64_t file_bytes = file.size();
  std::array<uint8_t, 4> magic{};
  STEPGRAD_CHECK(stream.read(magic.data(), 4) && magic[0] == 0 && magic[1] == 0, FileError,
                 "it does not begin with an IDX header; expected an IDX file, plain or gzipped");
  const DType dtype = dtype_of_code(magic[2]);
  const int64_t rank = magic[3];
  STEPGRAD_CHECK(rank <= max_rank, FileError, "it has {} axes, expected at most {}", rank,
                 max_rank);
  std::array<uint32_t, max_rank> sizes{};
  STEPGRAD_CHECK(stream.read(sizes.data(), 4 * rank), FileError, "it ends inside its header");
  swap_bytes(sizes.data(), rank, 4);
  const Shape shape(sizes.begin(), sizes.begin() + rank);

  const int64_t bytes = claimed_bytes(shape, element_size(dtype));
  const std::string claim = fmt::format("its header claims {} {}, which is {} bytes",
                                        to_string(dtype), to_string(shape), bytes);
  if (stream.is_gzip()) {
    STEPGRAD_CHECK(bytes / max_deflate_ratio <= file_bytes, FileError,
                   "{}, more than {} bytes of gzip can hold", claim, file_bytes);
    STEPGRAD_CHECK(bytes <= gzip_stretch_bytes || bytes / max_plausible_ratio <= file_bytes,
                   FileError, "{}, over {} times its size; if that is right, gunzip it first",
                   claim, max_plausible_ratio);
  } else {
    const int64_t present = file_bytes - 4 * (rank + 1);
    STEPGRAD_CHECK(bytes == present, FileError, "{}, but it holds {}", claim, present);
  }

  Tensor result = empty(shape, dtype);
  auto* data = static_cast<char*>(result.mutable_raw_data());
  for (int64_t done = 0; done < bytes; done += gzip_stretch_bytes) {
    const int64_t length = std::min(gzip_stretch_bytes, bytes - done), used = stream.bytes_used();
    STEPGRAD_CHECK(stream.read(data + done, length), FileError, "{}, but it holds fewer", claim);
    // A bomb may be large enough for its claim. This stops it where it starts.
    STEPGRAD_CHECK(
        done + length == bytes || length / max_plausible_ratio <= stream.bytes_used() - used,
        FileError,
        "a part of it unpacks to over {} times its size; if that is right, gunzip it first",
        max_plausible_ratio);
  }
  uint8_t extra = 0;  // Reading past the end also has zlib verify the checksum.
  STEPGRAD_CHECK(!stream.read(&extra, 1), FileError, "{}, but it holds more", claim);
  swap_bytes(result.mutable_raw_data(), result.numel(), element_size(dtype));
  return result;
}

}  // namespace

Tensor read_idx(const std::string& path) {
  return naming_file(path, [&] { return read_idx_tensor(InputFile(path)); });
}

}  // namespace stepgrad
