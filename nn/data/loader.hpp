#pragma once

#include <stepgrad/nn/state/archive.hpp>

namespace stepgrad::nn {

struct Batch {
  Tensor x, y;
};

struct DataLoaderOptions {
  int64_t batch_size = 1;
  bool shuffle = false;
  bool drop_last = false;  ///< Leaves out a last batch that is not full.
  /// Of the shuffles. If left out, it is drawn from the default generator.
  std::optional<uint64_t> seed{};
  std::function<Tensor(const Tensor&)> transform{};  ///< Applied to the `x` of each batch.
};

/// Batches of the examples along the first axis of two tensors: `for (auto [x, y] : loader)`.
/// Each loop is a new pass, except that the first after a load finishes the pass that was saved.
class DataLoader : public Stateful {
 public:
  /// `y` may be `{}`.
  DataLoader(const Tensor& x, const Tensor& y, DataLoaderOptions options = {});

  /// Batches in a pass.
  int64_t size() const;
  int64_t num_examples() const { return data_.x.size(0); }
  /// Passes that ran to their end. `while (loader.epoch() < 5)` is a loop that can be resumed.
  int64_t epoch() const { return epoch_; }

  struct End {};
  class Iterator {
   public:
    const Batch& operator*() const { return batch_; }
    const Batch* operator->() const { return &batch_; }
    Iterator& operator++();
    bool operator==(End /*end*/) const { return !batch_.x.defined(); }

   private:
    friend class DataLoader;
    Iterator(DataLoader& loader, int64_t pass, int64_t position);

    DataLoader* loader_;
    int64_t pass_, position_;
    Tensor order_;
    Batch batch_;
  };
  Iterator begin();
  static End end() { return {}; }

  /// A loader of the same data whose next loop is a whole pass. This one stays where it is.
  DataLoader restarted() const;

  void list_state(Archive& archive) override;

 private:
  Batch make_batch(const Tensor& order, int64_t position) const;

  Batch data_;
  DataLoaderOptions options_;
  int64_t seed_ = 0, epoch_ = 0, passes_begun_ = 0;
  int64_t pass_ = 0, position_ = 0;  ///< The latest pass, and the batches that it has handed out.
  bool resuming_ = false;
};

}  // namespace stepgrad::nn
