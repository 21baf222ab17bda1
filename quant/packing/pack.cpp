#include <algorithm>
#include <atomic>
#include <bit>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/kernels/bit_planes.hpp>
#include <stepgrad/quant/packing/pack.hpp>

namespace stepgrad::quant {
namespace {

constexpr int max_planes = 15;

int word_bytes(const char* op, DType dtype) {
  STEPGRAD_CHECK(is_integer(dtype) && dtype != int8, TypeError,
                 "{}: got words of {}, expected uint8, int16, int32 or int64", op,
                 to_string(dtype));
  return static_cast<int>(element_size(dtype));
}

/// The fewest bits that hold the values. Throws if that is more than `limit`.
int bits_needed(const Tensor& values, int limit) {
  if (values.numel() == 0) return 0;
  const auto low = min(values).item<int64_t>();
  const auto high = max(values).item<int64_t>();
  STEPGRAD_CHECK(low >= 0 && high < (1 << limit), ValueError,
                 "pack: got values from {} to {}, but {} bits hold 0 to {}; shift or clamp them",
                 low, high, limit, (1 << limit) - 1);
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(high)));
}

void for_each_tile(const BitPlanes& layout, FunctionRef<void(int64_t first)> body) {
  constexpr int64_t tile = BitPlaneKernels::tile;
  parallel_for(ceil_div(layout.columns, tile), 4 * tile * layout.word_bytes,
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i) body(i * tile);
               });
}

}  // namespace

Tensor pack(const Tensor& values, int nbits, DType storage_dtype) {
  STEPGRAD_CHECK(is_integer(values.dtype()), TypeError,
                 "pack: got {}, expected integers; quantize first", to_string(values.dtype()));
  STEPGRAD_CHECK(nbits >= 0 && nbits <= max_planes, ValueError,
                 "pack: got nbits {}, expected 1 to {}, or 0 for the fewest that fit", nbits,
                 max_planes);
  const int bytes = word_bytes("pack", storage_dtype);
  Op op("pack", {values}, {{"nbits", nbits}, {"dtype", static_cast<int>(storage_dtype)}});
  if (nbits == 0) {
    nbits = bits_needed(values, max_planes);
  } else if (element_size(values.dtype()) > 2) {
    bits_needed(values, nbits);  // Narrowing would hide a value that is too large.
  }
  const Tensor source = (values.dtype() == uint8 ? values : values.to(int16)).contiguous();
  const BitPlanes layout{values.numel(), ceil_div(values.numel(), 8L * bytes), nbits, bytes};
  Tensor words = empty({nbits, layout.columns}, storage_dtype);
  const void* from = source.raw_data();
  void* to = words.mutable_raw_data();
  const auto value_bytes = static_cast<int>(element_size(source.dtype()));
  const auto kernel = kernels<BitPlaneKernels>().pack;
  std::atomic<bool> too_large = false;
  for_each_tile(layout, [&](int64_t first) {
    if (kernel(layout, first, from, value_bytes, to) >> nbits != 0) too_large = true;
  });
  if (too_large) bits_needed(values, nbits);
  return op.finish(std::move(words));
}

Tensor unpack(const Tensor& packed, std::optional<int64_t> length) {
  const int bytes = word_bytes("unpack", packed.dtype());
  STEPGRAD_CHECK(packed.dim() == 2 && packed.size(0) <= max_planes, ValueError,
                 "unpack: got shape {}, expected [nbits, words] with nbits at most {}",
                 to_string(packed.shape()), max_planes);
  const int64_t capacity = std::min(packed.size(1), INT64_MAX / 64) * 8 * bytes;
  const BitPlanes layout{length.value_or(capacity), packed.size(1),
                         static_cast<int>(packed.size(0)), bytes};
  STEPGRAD_CHECK(layout.length >= 0 && layout.length <= capacity, ValueError,
                 "unpack: got length {}, expected 0 to the {} values that the words hold",
                 layout.length, capacity);
  Op op("unpack", {packed}, {{"length", layout.length}});
  const Tensor source = packed.contiguous();
  Tensor values = empty({layout.length}, int16);
  const void* from = source.raw_data();
  auto* to = static_cast<uint16_t*>(values.mutable_raw_data());
  const auto kernel = kernels<BitPlaneKernels>().unpack;
  // Columns beyond `length` hold no value that was asked for.
  for_each_tile({.columns = std::min(layout.columns, layout.length), .word_bytes = bytes},
                [&](int64_t first) { kernel(layout, first, from, to); });
  return op.finish(std::move(values));
}

}  // namespace stepgrad::quant
