#include <cstring>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/random.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/nn/data/loader.hpp>
#include <utility>

namespace stepgrad::nn {
namespace {

constexpr int64_t seed_limit = int64_t{1} << 61;

/// `data` is contiguous, so each example is one stretch of memory.
Tensor gather_rows(const Tensor& data, const int64_t* rows, int64_t count) {
  if (!data.defined()) return {};
  Shape shape = data.shape();
  shape[0] = count;
  Tensor batch = empty(shape, data.dtype());
  const int64_t row_bytes = batch.nbytes() / count;
  if (row_bytes == 0) return batch;
  const auto* from = static_cast<const char*>(data.raw_data());
  auto* to = static_cast<char*>(batch.mutable_raw_data());
  parallel_for(count, row_bytes / 4, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      std::memcpy(to + i * row_bytes, from + rows[i] * row_bytes, row_bytes);
  });
  return batch;
}

/// Each pass has its own stretch of the seed's stream, so a checkpoint needs only its number.
Tensor shuffled(int64_t count, int64_t seed, int64_t pass) {
  Generator generator(seed);
  generator.advance(static_cast<uint64_t>(pass) * static_cast<uint64_t>(count));
  return randperm(count, generator);
}

}  // namespace

DataLoader::DataLoader(const Tensor& x, const Tensor& y, DataLoaderOptions options)
    : options_(std::move(options)) {
  STEPGRAD_CHECK(
      x.dim() > 0 && (!y.defined() || (y.dim() > 0 && y.size(0) == x.size(0))), ValueError,
      "DataLoader: got shapes {} and {}, expected examples along a first axis of one size",
      to_string(x.shape()), y.defined() ? to_string(y.shape()) : "none");
  STEPGRAD_CHECK(options_.batch_size > 0, ValueError,
                 "DataLoader: got batch_size {}, expected 1 or more", options_.batch_size);
  const Unobserved unobserved;
  data_ = {x.detach().contiguous(), y.defined() ? y.detach().contiguous() : y};
  STEPGRAD_CHECK(size() > 0, ValueError,
                 "DataLoader: {} examples make no batch of {}; add data, or turn drop_last off",
                 num_examples(), options_.batch_size);
  if (!options_.shuffle) return;
  seed_ = options_.seed ? static_cast<int64_t>(*options_.seed % seed_limit)
                        : randint(0, seed_limit, {}).item<int64_t>();
}

int64_t DataLoader::size() const {
  const bool partial = !options_.drop_last && num_examples() % options_.batch_size != 0;
  return num_examples() / options_.batch_size + (partial ? 1 : 0);
}

DataLoader DataLoader::restarted() const {
  DataLoader copy = *this;
  copy.resuming_ = false;
  return copy;
}

DataLoader::Iterator DataLoader::begin() {
  if (std::exchange(resuming_, false)) return {*this, pass_, position_};
  return {*this, passes_begun_++, 0};
}

DataLoader::Iterator::Iterator(DataLoader& loader, int64_t pass, int64_t position)
    : loader_(&loader), pass_(pass), position_(position) {
  const int64_t count = loader.num_examples();
  order_ = loader.options_.shuffle ? shuffled(count, loader.seed_, pass) : arange(count);
  ++*this;
}

DataLoader::Iterator& DataLoader::Iterator::operator++() {
  const bool finished = position_ == loader_->size();
  batch_ = finished ? Batch{} : loader_->make_batch(order_, position_);
  if (finished) {
    ++loader_->epoch_;
  } else {
    ++position_;
  }
  loader_->pass_ = pass_;
  loader_->position_ = finished ? 0 : position_;
  return *this;
}

Batch DataLoader::make_batch(const Tensor& order, int64_t position) const {
  const int64_t first = position * options_.batch_size;
  const int64_t count = std::min(options_.batch_size, num_examples() - first);
  const int64_t* rows = order.data<int64_t>() + first;
  Batch batch{gather_rows(data_.x, rows, count), gather_rows(data_.y, rows, count)};
  if (options_.transform) batch.x = options_.transform(batch.x);
  STEPGRAD_CHECK(batch.x.defined(), ValueError, "DataLoader: the transform returned no tensor");
  return batch;
}

void DataLoader::list_state(Archive& archive) {
  archive.setting("num_examples", num_examples());
  archive.setting("batch_size", options_.batch_size);
  archive.setting("shuffle", options_.shuffle);
  archive.setting("drop_last", options_.drop_last);
  archive.number("seed", seed_);
  archive.number("epoch", epoch_);
  archive.number("passes_begun", passes_begun_);
  archive.number("pass", pass_);
  archive.number("position", position_, size());
  archive.after_load([this] { resuming_ = position_ > 0; });
}

}  // namespace stepgrad::nn
