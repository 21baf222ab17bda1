#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// A stream of random numbers, each a function of the seed and its place in the stream. So a seed
/// gives the same values on any number of threads and any instruction set.
class Generator {
 public:
  explicit Generator(uint64_t seed = 0) : seed_(seed) {}
  void manual_seed(uint64_t seed) { *this = Generator(seed); }
  uint64_t initial_seed() const { return seed_; }

  /// Two int64 values: the seed and the position.
  Tensor get_state() const;
  void set_state(const Tensor& state);

  /// Takes `blocks` blocks of the stream, and returns the number of the first.
  uint64_t advance(uint64_t blocks) { return (position_ += blocks) - blocks; }

 private:
  uint64_t seed_;
  uint64_t position_ = 0;
};

/// This thread's generator. It starts with seed 0.
Generator& default_generator();
inline void manual_seed(uint64_t seed) { default_generator().manual_seed(seed); }

/// Uniform in [0, 1).
Tensor rand(const Shape& shape, DType dtype = float32, Generator& generator = default_generator());
Tensor randn(const Shape& shape, DType dtype = float32, Generator& generator = default_generator());
// These keep the shape, dtype and memory order of `x`, and draw in that order.
Tensor rand_like(const Tensor& x, Generator& generator = default_generator());
Tensor randn_like(const Tensor& x, Generator& generator = default_generator());

/// Uniform in [low, high).
Tensor randint(int64_t low, int64_t high, const Shape& shape, DType dtype = int64,
               Generator& generator = default_generator());
/// 0 to n - 1 in random order, as int64.
Tensor randperm(int64_t n, Generator& generator = default_generator());
/// 1 with each element's probability, else 0, in the dtype of `probabilities`.
Tensor bernoulli(const Tensor& probabilities, Generator& generator = default_generator());

// These overwrite `x`, drawing in row-major order whatever its layout.
const Tensor& uniform_(const Tensor& x, double low = 0, double high = 1,
                       Generator& generator = default_generator());
const Tensor& normal_(const Tensor& x, double mean = 0, double std = 1,
                      Generator& generator = default_generator());

}  // namespace stepgrad
