#pragma once

#include <algorithm>
#include <functional>
#include <stepgrad/core/tensor/tensor_impl.hpp>

// A deferred float32 tensor has a recipe in place of values. Most ops just read it, which makes
// them all. An op that works through memory in order can make one stretch at a time, and use it
// while it is in the cache; the whole tensor then never exists.
namespace stepgrad {

/// Writes `count` elements from element `first`, in memory order, plus `addend` unless that is
/// null. `addend` may be `to`. Several threads call this at once.
using MakeStretch =
    std::function<void(float* to, int64_t first, int64_t count, const float* addend)>;

/// Begins a stretch that is mostly zeros: `to` becomes `addend`, or zeros if that is null.
template <class T>
void start_stretch(T* to, int64_t count, const T* addend) {
  if (addend == nullptr) {
    std::fill_n(to, count, T{0});
  } else if (addend != to) {
    std::copy_n(addend, count, to);
  }
}

struct Recipe {
  int64_t unit;  ///< Stretches begin and end at multiples of this.
  std::function<MakeStretch()> prepare;
  bool is_sum = false;
  /// It holds less than the values, and nothing that can change. So backward keeps it, not them.
  bool compact = false;
};

/// `layout` is dense. The values are made before any of the recipe's `sources` changes. Only a sum
/// leaves its sources deferred, so that recipes never form a long chain.
Tensor deferred_tensor(const Layout& layout, Recipe recipe, std::initializer_list<Tensor> sources,
                       std::shared_ptr<const Codes> codes = nullptr);

/// Null unless `x` is the whole of a deferred tensor whose values nobody has read.
std::shared_ptr<const Recipe> recipe_of(const Tensor& x);

/// Reads a dense tensor, deferred or not, in stretches that are multiples of `unit`.
class Stretches {
 public:
  /// With a `unit` of 0, the tensor chooses.
  explicit Stretches(const Tensor& x, int64_t unit = 0);

  int64_t unit() const { return unit_; }
  /// The stretch: where it lies, or in `to` if it had to be made.
  const float* read(int64_t first, int64_t count, float* to) const;
  /// The same for a long stretch, or one of float64. `scratch` is replaced if it is needed.
  template <class T>
  const T* read(int64_t first, int64_t count, Block& scratch) const {
    if (!make_) return x_.data<T>() + first;
    return static_cast<const T*>(make_in(scratch, first, count));
  }
  /// to = the stretch + addend
  void add(float* to, int64_t first, int64_t count, const float* addend) const;

 private:
  const void* make_in(Block& scratch, int64_t first, int64_t count) const;

  Tensor x_;
  int64_t unit_ = 1;
  std::shared_ptr<const Recipe> recipe_;  ///< Owns what `make_` reads, even once `x_` drops it.
  MakeStretch make_;
};

/// Whether the two below apply: both are float32, laid out alike, and at least one is deferred.
bool can_add_deferred(const Tensor& a, const Tensor& b);
/// a + b, deferred, and without a gradient.
Tensor deferred_sum(const Tensor& first_term, const Tensor& second_term);
/// sum += addend
void add_deferred(const Tensor& sum, const Tensor& addend);

/// Writes all `count` elements of a recipe, on several threads.
void make_all(const Recipe& recipe, float* to, int64_t count);

}  // namespace stepgrad
