#include <algorithm>
#include <cmath>
#include <numeric>
#include <stepgrad/core/products/offsets.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/integer/requantizer.hpp>
#include <stepgrad/quant/kernels/integer.hpp>

namespace stepgrad::quant::integer {
namespace {

constexpr int64_t widest_vector = 64;
constexpr int64_t least_period = 512;
constexpr double most_doubt = 32;

/// A short cycle of constants is repeated until it fills whole vectors.
int64_t period_for(int64_t size) {
  return size >= least_period ? size : round_up(least_period, std::lcm(size, widest_vector));
}

}  // namespace

ConstantCycle::ConstantCycle(const Shape& constants, const Value& output) {
  const Shape strides =
      dense_strides(constants, memory_order(constants.size(), MemoryFormat::contiguous));
  Offsets cycle;
  for (const int64_t axis : output.order) {
    if (constants[axis] == 1) {
      repeat *= output.shape[axis];
      continue;
    }
    if (cycle.count() > 1) cycle.then(repeat, 0);
    cycle.then(constants[axis], strides[axis]);
    repeat = 1;
  }
  indices = cycle.all();
  if (indices.size() <= 1) repeat = INT64_MAX;
}

Requantizer::Requantizer(const Requantization& requantization, const Value& output)
    : zero_(output.zero), to_bytes_(output.dtype == uint8), even_(output.stride == 2) {
  const ConstantCycle cycle(requantization.shape, output);
  const int64_t size = std::ssize(cycle.indices);
  repeat_ = size == 1 ? 1 : cycle.repeat;
  period_ = repeat_ > 1 ? size : period_for(size);
  for (int64_t i = 0; size > 0 && i < period_ + widest_vector; ++i) {
    const int64_t index = cycle.indices[i % size];
    const double unit = std::ldexp(1.0, -requantization.shift[index]);
    slope_.push_back(requantization.multiplier[index] * unit);
    intercept_.push_back(static_cast<double>(requantization.offset[index]) * unit);
    low_.push_back(requantization.low[index % requantization.low.size()] - zero_);
    high_.push_back(requantization.high[index % requantization.high.size()] - zero_);
  }
  if (to_bytes_ && size > 0 && repeat_ == 1) prepare_estimate();
}

double Requantizer::bytes_for(const Shape& constants, const Value& output) {
  // The cycle spans the axes from the slowest that the constants vary along to the fastest.
  int64_t size = 1, span = 1;
  for (const int64_t axis : output.order) {
    if (span > 1 || constants[axis] > 1) span *= output.shape[axis];
    if (constants[axis] > 1) size = span;
  }
  return 64 * static_cast<double>(period_for(size));
}

void Requantizer::prepare_estimate() {
  // The sum, slope, intercept, product and result are each rounded to 24 bits, and only results
  // near the 256 codes matter. Converting to an integer adds up to 1.
  constexpr double one = 1 << RequantizeEstimate::fraction_bits;
  double largest = 0;
  for (const double intercept : intercept_)
    largest = std::max(largest, std::abs(intercept + zero_) + 1);
  const double doubt = std::ceil(one * 0x1p-24 * 4 * (largest + 258) + 1);
  if (doubt > most_doubt) return;
  doubt_ = static_cast<int32_t>(doubt);
  for (size_t i = 0; i < slope_.size(); ++i) {
    rough_slope_.push_back(static_cast<float>(slope_[i] * one));
    rough_intercept_.push_back(static_cast<float>((intercept_[i] + zero_ + 0.5) * one + doubt));
    lowest_.push_back(static_cast<uint8_t>(low_[i] + zero_));
    highest_.push_back(static_cast<uint8_t>(high_[i] + zero_));
  }
}

void Requantizer::run_as(int64_t position, const int32_t* sums, int64_t first, int64_t count,
                         void* output) const {
  if (count == 0) return;
  const auto& kernel = kernels<IntegerKernels>();
  const bool varies = repeat_ == 1;
  int64_t c = position / repeat_ % period_;
  int64_t stretch = varies ? period_ - c : repeat_ - position % repeat_;
  for (int64_t done = 0; done < count;) {
    const RequantizeSpan span{sums + done, std::min(stretch, count - done),
                              &slope_[c],  &intercept_[c],
                              &low_[c],    &high_[c],
                              zero_,       varies};
    if (!rough_slope_.empty()) {
      kernel.estimate_bytes(
          span, {&rough_slope_[c], &rough_intercept_[c], &lowest_[c], &highest_[c], doubt_},
          static_cast<uint8_t*>(output) + first + done);
    } else if (to_bytes_) {
      kernel.requantize_to_bytes(span, static_cast<uint8_t*>(output) + first + done);
    } else {
      kernel.requantize_to_ints(span, static_cast<int32_t*>(output) + first + done);
    }
    done += span.length;
    c = varies || c + 1 == period_ ? 0 : c + 1;
    stretch = varies ? period_ : repeat_;
  }
  if (even_) kernel.raise_to_even(static_cast<uint8_t*>(output) + first, count);
}

}  // namespace stepgrad::quant::integer
