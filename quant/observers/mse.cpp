#include <algorithm>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/grid/slices.hpp>
#include <stepgrad/quant/observers/mse.hpp>

namespace stepgrad::quant {
namespace {

// Each candidate is this share of the one before, down to about 1/30 of the full range.
constexpr double shrink = 0.93;
constexpr int candidates = 48;

}  // namespace

MseObserver::MseObserver(const GridSpec& spec, const MseOptions& options)
    : Observer(spec), options_(options), batches_(register_buffer("batches", zeros({}, int64))) {
  const double constant = options.averaging_constant.value_or(1);
  STEPGRAD_CHECK(constant > 0 && constant <= 1, ValueError,
                 "got averaging_constant {}, expected one above 0 and at most 1", constant);
  const int64_t size = options.sample_size.value_or(1);
  STEPGRAD_CHECK(size > 0, ValueError, "got sample_size {}, expected 1 or more", size);
}

Tensor MseObserver::sample_of(const Tensor& x) const {
  if (!options_.sample_size || x.numel() <= *options_.sample_size || spec().axis || !has_data() ||
      is_calibrating())
    return x;
  return x.narrow(0, 0, std::max<int64_t>(*options_.sample_size / (x.numel() / x.size(0)), 1));
}

void MseObserver::reset() {
  Observer::reset();
  batches_->zero_();
}

void MseObserver::update(const Tensor& x, const ValueRange& range) {
  const Tensor sample = sample_of(x);
  ValueRange best = sample.numel() == x.numel() ? range : value_range(sample, {});
  ValueRange candidate = best;
  Tensor least_error;
  for (int i = 0; i < candidates; ++i) {
    const Tensor difference = fake_quantize(sample, grid_for_range(spec(), candidate)) - sample;
    const Tensor error = sum(slice_matrix(square(difference), spec().granularity()), {1});
    if (i == 0) least_error = error;
    const Tensor better = error < least_error;
    least_error = minimum(error, least_error);
    best = {where(better, candidate.min, best.min), where(better, candidate.max, best.max)};
    candidate = {candidate.min * shrink, candidate.max * shrink};
  }
  const auto seen = batches_->item<int64_t>() + 1;
  const double for_mean = 1.0 / static_cast<double>(seen);
  move_towards(best, is_calibrating() ? for_mean : options_.averaging_constant.value_or(for_mean));
  batches_->fill_(seen);
}

}  // namespace stepgrad::quant
