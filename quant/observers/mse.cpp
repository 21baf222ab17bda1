#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/quant/grid/fake_quantize.hpp>
#include <stepgrad/quant/grid/slices.hpp>
#include <stepgrad/quant/observers/mse.hpp>

namespace stepgrad::quant {
namespace {

// Each candidate is this share of the one before, down to about 1/30 of the full range.
constexpr double shrink = 0.93;
constexpr int candidates = 48;

}  // namespace

MseObserver::MseObserver(const GridSpec& spec)
    : Observer(spec), batches_(register_buffer("batches", zeros({}, int64))) {}

void MseObserver::reset() {
  Observer::reset();
  batches_->zero_();
}

void MseObserver::update(const Tensor& x, const ValueRange& range) {
  ValueRange best = range;
  ValueRange candidate = range;
  Tensor least_error;
  for (int i = 0; i < candidates; ++i) {
    const Tensor difference = fake_quantize(x, grid_for_range(spec(), candidate)) - x;
    const Tensor error = sum(slice_matrix(square(difference), spec().granularity()), {1});
    if (i == 0) least_error = error;
    const Tensor better = error < least_error;
    least_error = minimum(error, least_error);
    best = {where(better, candidate.min, best.min), where(better, candidate.max, best.max)};
    candidate = {candidate.min * shrink, candidate.max * shrink};
  }
  const auto seen = batches_->item<int64_t>() + 1;
  move_towards(best, 1.0 / static_cast<double>(seen));
  batches_->fill_(seen);
}

}  // namespace stepgrad::quant
