#include <stepgrad/core.hpp>
#include <stepgrad/core/xtensor.hpp>

#include "support/fixture.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

using Array = xt::xarray<double>;

Array oracle(const Tensor& x) {
  const Tensor wide = x.to(float64);
  return as_xtensor<const double>(wide);
}

int64_t pick(int64_t count) { return randint(0, count, {}).item<int64_t>(); }

/// Random values of that shape, in a random memory order, and half the time with gaps.
Tensor scattered(const Shape& shape) {
  const auto order = randperm(shape.size()).to_vector<int64_t>();
  const Tensor x = normal_(empty_in_order(shape, {order.begin(), order.end()}, float32));
  return pick(2) == 0 ? x : arranged(x, Arrangement::gapped);
}

}  // namespace

TEST_CASE("tensors and xtensor share memory both ways") {
  const Tensor x = zeros({3, 4});
  const Tensor columns = x.slice(1, {1, 4, 2}).t();
  as_xtensor<float>(columns) = xt::xarray<float>{{1, 2, 3}, {4, 5, 6}};
  check_close(x.flatten(), tensor({0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6}));
  CHECK(from_xtensor(as_xtensor<float>(columns)).raw_data() == columns.raw_data());
  CHECK_THROWS_AS(as_xtensor<const double>(x), TypeError);

  Array array{{1, 2}, {3, 4}};
  from_xtensor(array)[1].fill_(7);
  CHECK(array(1, 0) == 7);
  const double* memory = array.data();
  const Tensor owner = from_xtensor(std::move(array));
  CHECK(owner.raw_data() == memory);
  check_close(owner.flatten(), tensor({1, 2, 7, 7}));
}

TEST_CASE("broadcasting and reductions agree with xtensor in float64, at random shapes") {
  manual_seed(0);
  constexpr std::array<int64_t, 6> sizes{1, 2, 3, 5, 17, 35};
  for (int trial = 0; trial < 60; ++trial) {
    Shape shape;
    Shape smaller;
    std::vector<size_t> axes;
    for (int64_t axis = 0, rank = 1 + pick(4); axis < rank; ++axis) {
      shape.push_back(sizes[pick(shape.numel() > 100 ? 4 : 6)]);
      smaller.push_back(pick(2) == 0 ? 1 : shape.back());
      if (pick(2) == 0 || (axes.empty() && axis == rank - 1)) axes.push_back(axis);
    }
    const Dims dims(axes.begin(), axes.end());
    INFO(shape << " with " << smaller << ", along " << dims);
    const Tensor a = scattered(shape);
    const Tensor b = scattered(smaller.slice(static_cast<int>(pick(2)), smaller.size()));
    const Array wide_a = oracle(a);
    const Array wide_b = oracle(b);
    Array combined = xt::where(wide_a > wide_b, wide_a * wide_b, wide_b - wide_a);
    Array sums = xt::sum(wide_a, axes);
    Array largest = xt::amax(wide_a, axes);
    on_every_isa([&] {
      check_close(where(a > b, a * b, b - a), from_xtensor(combined));
      check_close(sum(a, dims), from_xtensor(sums), 1e-5, 1e-4);
      check_close(amax(a, dims), from_xtensor(largest), 0, 0);
    });
    check_close(sum(a.to(float64), dims), from_xtensor(sums), 1e-12, 1e-12);
  }
}
