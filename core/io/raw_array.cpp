#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <stepgrad/core/io/raw_array.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {
namespace {

template <class Word>
void swap_words(char* bytes, int64_t count) {
  for (int64_t i = 0; i < count; ++i, bytes += sizeof(Word)) {
    Word word;
    std::memcpy(&word, bytes, sizeof word);
    word = static_cast<Word>(__builtin_bswap64(word) >> (64 - 8 * sizeof word));
    std::memcpy(bytes, &word, sizeof word);
  }
}

}  // namespace

int64_t claimed_bytes(const Shape& shape, int64_t element_bytes) {
  int64_t bytes = std::max<int64_t>(element_bytes, 1);
  for (const int64_t size : shape) {
    STEPGRAD_CHECK(!__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes), FileError,
                   "its header claims the impossible shape {}", to_string(shape));
  }
  return shape.numel() * element_bytes;
}

void swap_bytes(void* elements, int64_t count, int64_t element_bytes) {
  auto* bytes = static_cast<char*>(elements);
  if (element_bytes == 2) swap_words<uint16_t>(bytes, count);
  if (element_bytes == 4) swap_words<uint32_t>(bytes, count);
  if (element_bytes == 8) swap_words<uint64_t>(bytes, count);
}

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr int64_t huge_page = 1 << 21;
  const int64_t skipped = -reinterpret_cast<intptr_t>(data) & (huge_page - 1);
  if (bytes - skipped >= huge_page)
    madvise(static_cast<char*>(data) + skipped, bytes - skipped, MADV_HUGEPAGE);
#endif
}

}  // namespace stepgrad
