#include <algorithm>
#include <cmath>
#include <numbers>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/kernels/random.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/fold.hpp>
#include <stepgrad/core/ops/in_place.hpp>
#include <stepgrad/core/ops/random.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>

namespace stepgrad {
namespace {

template <class T>
void draw(T* out, int64_t count, void (*kernel)(T*, uint64_t, uint64_t, int64_t),
          Generator& generator) {
  const uint64_t key = generator.initial_seed();
  const uint64_t first = generator.advance(ceil_div(count, random_block));
  const int64_t whole = count / random_block;
  parallel_for(whole, int64_t{8} * random_block, [&](int64_t begin, int64_t end) {
    kernel(out + begin * random_block, key, first + begin, end - begin);
  });
  if (count % random_block == 0) return;
  std::array<T, random_block> last{};
  kernel(last.data(), key, first + whole, 1);
  std::copy_n(last.begin(), count % random_block, out + whole * random_block);
}

/// Random 64-bit words.
class Words {
 public:
  Words(int64_t count, Generator& generator) : halves_(2 * count) {
    draw(halves_.data(), 2 * count, kernels<RandomKernels>().bits, generator);
  }
  /// In [0, 1).
  double unit(int64_t i) const { return static_cast<double>(word(i) >> 11) * 0x1p-53; }
  /// In [0, bound), with a bias below bound / 2^64.
  uint64_t below(int64_t i, uint64_t bound) const {
    return static_cast<uint64_t>(static_cast<__uint128_t>(word(i)) * bound >> 64);
  }

 private:
  uint64_t word(int64_t i) const { return uint64_t{halves_[2 * i]} << 32 | halves_[2 * i + 1]; }
  std::vector<uint32_t> halves_;
};

enum class Distribution { uniform, normal };

/// Fills a new tensor in the order of its memory.
Tensor sample(const char* name, Distribution distribution, Tensor x, Generator& generator) {
  require_floating(name, x);
  const bool normal = distribution == Distribution::normal;
  const int64_t count = x.numel();
  if (x.dtype() == float32) {
    const auto& family = kernels<RandomKernels>();
    draw(x.mutable_data<float>(), count, normal ? family.normal : family.uniform, generator);
    return x;
  }
  const Words words(normal ? 2 * count : count, generator);
  auto* out = x.mutable_data<double>();
  for (int64_t i = 0; i < count; ++i) {
    out[i] = normal ? std::sqrt(-2 * std::log(1 - words.unit(i))) *
                          std::cos(2 * std::numbers::pi * words.unit(count + i))
                    : words.unit(i);
  }
  return x;
}

Attributes describe(const Shape& shape, DType dtype) {
  return {{"shape", shape}, {"dtype", static_cast<int64_t>(dtype)}};
}

const Tensor& overwrite(const char* name, Distribution distribution, const Tensor& x, double offset,
                        double scale, Generator& generator) {
  STEPGRAD_CHECK(
      std::isfinite(offset) && std::isfinite(scale) && scale >= 0, ValueError,
      "{}: got location {} and spread {}, expected finite numbers and a spread of 0 or more", name,
      offset, scale);
  check_writable(name, x);
  const Unobserved unobserved;
  const Tensor units = sample(name, distribution, empty(x.shape(), x.dtype()), generator);
  compute_into(x, Formula::mul_add,
               {units, scalar_tensor(scale, x.dtype()), scalar_tensor(offset, x.dtype())},
               x.dtype());
  return x;
}

}  // namespace

Tensor Generator::get_state() const { return tensor({seed_, position_}); }

void Generator::set_state(const Tensor& state) {
  STEPGRAD_CHECK(state.dtype() == int64 && state.shape() == Shape{2}, ValueError,
                 "set_state: got {} {}, expected the int64 [2] that get_state returns",
                 to_string(state.dtype()), to_string(state.shape()));
  const auto values = state.to_vector<int64_t>();
  seed_ = values[0];
  position_ = values[1];
}

Generator& default_generator() {
  thread_local Generator generator;
  return generator;
}

Tensor rand(const Shape& shape, DType dtype, Generator& generator) {
  Op op("rand", {}, describe(shape, dtype));
  return op.finish(sample("rand", Distribution::uniform, empty(shape, dtype), generator));
}

Tensor randn(const Shape& shape, DType dtype, Generator& generator) {
  Op op("randn", {}, describe(shape, dtype));
  return op.finish(sample("randn", Distribution::normal, empty(shape, dtype), generator));
}

Tensor rand_like(const Tensor& x, Generator& generator) {
  Op op("rand_like", {x});
  return op.finish(sample("rand_like", Distribution::uniform, empty_like(x), generator));
}

Tensor randn_like(const Tensor& x, Generator& generator) {
  Op op("randn_like", {x});
  return op.finish(sample("randn_like", Distribution::normal, empty_like(x), generator));
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, DType dtype, Generator& generator) {
  STEPGRAD_CHECK(low < high, ValueError, "randint: got low {} and high {}, expected low < high",
                 low, high);
  const IntegerInfo limits =
      dtype == bool_ ? IntegerInfo{1, 0, 1} : iinfo(is_integer(dtype) ? dtype : int64);
  STEPGRAD_CHECK(low >= limits.min && high - 1 <= limits.max, ValueError,
                 "randint: [{}, {}) does not fit {}; choose a wider dtype", low, high,
                 to_string(dtype));
  Attributes attributes = describe(shape, dtype);
  attributes.insert(attributes.end(), {{"low", low}, {"high", high}});
  Op op("randint", {}, std::move(attributes));
  const Tensor result = empty(shape, int64);
  const int64_t count = result.numel();
  const Words words(count, generator);
  const uint64_t span = static_cast<uint64_t>(high) - low;
  auto* out = result.mutable_data<int64_t>();
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<int64_t>(low + words.below(i, span));
  return op.finish(result.to(dtype));
}

Tensor randperm(int64_t n, Generator& generator) {
  STEPGRAD_CHECK(n >= 0, ValueError, "randperm: got n = {}, expected 0 or more", n);
  Op op("randperm", {}, {{"n", n}});
  Tensor result = arange(n);
  const Words words(n, generator);
  auto* out = result.mutable_data<int64_t>();
  for (int64_t i = 1; i < n; ++i) std::swap(out[i], out[words.below(i, i + 1)]);
  return op.finish(std::move(result));
}

Tensor bernoulli(const Tensor& probabilities, Generator& generator) {
  require_floating("bernoulli", probabilities);
  Op op("bernoulli", {probabilities});
  const auto extreme = [&](Fold kind) {
    return fold(kind, probabilities, Shape::range(0, probabilities.dim())).item();
  };
  STEPGRAD_CHECK(probabilities.numel() == 0 || (extreme(Fold::min) >= 0 && extreme(Fold::max) <= 1),
                 ValueError,
                 "bernoulli: got values from {} to {}, expected probabilities in [0, 1]",
                 extreme(Fold::min), extreme(Fold::max));
  Tensor drawn = sample("bernoulli", Distribution::uniform, empty_like(probabilities), generator);
  compute_into(drawn, Formula::lt, {drawn, probabilities}, drawn.dtype());
  return op.finish(std::move(drawn));
}

const Tensor& uniform_(const Tensor& x, double low, double high, Generator& generator) {
  return overwrite("uniform_", Distribution::uniform, x, low, high - low, generator);
}

const Tensor& normal_(const Tensor& x, double mean, double std, Generator& generator) {
  return overwrite("normal_", Distribution::normal, x, mean, std, generator);
}

}  // namespace stepgrad
