#include <algorithm>
#include <stepgrad/core/products/offsets.hpp>
#include <utility>

namespace stepgrad {

Offsets& Offsets::then(int64_t count, int64_t stride) {
  if (count == 1) return *this;
  count_ *= count;
  if (!counts_.empty() && strides_.back() == count * stride) {
    counts_.back() *= count;
    strides_.back() = stride;
  } else {
    counts_.push_back(count);
    strides_.push_back(stride);
  }
  return *this;
}

Offsets Offsets::first(int64_t count) const {
  Offsets fewer = *this;
  fewer.count_ = count;
  return fewer;
}

Offsets Offsets::run_starts() const {
  Offsets starts = *this;
  if (run() > 1) starts.count_ /= std::exchange(starts.counts_.back(), 1);
  return starts;
}

int64_t Offsets::operator[](int64_t index) const {
  int64_t offset = 0;
  for (int loop = counts_.size() - 1; loop >= 0 && index > 0; index /= counts_[loop--]) {
    offset += index % counts_[loop] * strides_[loop];
  }
  return offset;
}

void Offsets::list(int64_t first, int64_t length, int64_t* offsets) const {
  if (length == 0) return;
  const int inner = counts_.size() - 1;
  if (inner < 0) {
    *offsets = 0;
    return;
  }
  Shape index = counts_;
  int64_t offset = 0;
  for (int loop = inner; loop >= 0; first /= counts_[loop--]) {
    index[loop] = first % counts_[loop];
    offset += index[loop] * strides_[loop];
  }
  const int64_t stride = strides_[inner];
  while (length > 0) {
    const int64_t stretch = std::min(length, counts_[inner] - index[inner]);
    for (int64_t i = 0; i < stretch; ++i, offset += stride) *offsets++ = offset;
    length -= stretch;
    index[inner] += stretch;
    for (int loop = inner; loop > 0 && index[loop] == counts_[loop]; --loop) {
      offset += strides_[loop - 1] - counts_[loop] * strides_[loop];
      index[loop] = 0;
      ++index[loop - 1];
    }
  }
}

std::vector<int64_t> Offsets::all() const {
  std::vector<int64_t> offsets(count());
  list(0, count(), offsets.data());
  return offsets;
}

}  // namespace stepgrad
