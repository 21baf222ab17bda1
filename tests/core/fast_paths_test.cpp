// The vectorized float32 and bool paths of the general ops, at every length around a vector's.
#include <cmath>
#include <stepgrad/core.hpp>

#include "support/testing.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

/// In float64 the ops take their definitions, which the fixtures compare with PyTorch.
void check_against_float64(const std::vector<Tensor>& inputs,
                           FunctionRef<Tensor(const std::vector<Tensor>&)> function) {
  const auto values_and_gradients = [&](DType dtype) {
    std::vector<Tensor> x;
    x.reserve(inputs.size());
    for (const Tensor& input : inputs) x.push_back(input.to(dtype).detach().requires_grad_());
    const Tensor y = function(x);
    y.backward(sin(arange(y.numel())).to(dtype).reshape(y.shape()));
    std::vector<Tensor> results{y.detach().flatten()};
    for (const Tensor& input : x) results.push_back(input.grad().flatten());
    return cat(results).to(float64);
  };
  const Tensor expected = values_and_gradients(float64);
  on_every_isa([&] { check_close(values_and_gradients(float32), expected, 2e-4, 2e-4); });
}

}  // namespace

TEST_CASE("strided, reversed and repeated rows are copied and converted at every length") {
  on_every_isa([] {
    for (int64_t n = 1; n < 36; ++n) {
      const Tensor whole = (arange(3 * (2 * n - 1)) - 4).reshape({3, -1});
      const Tensor floats = whole.to(float32);
      for (const int64_t step : {1, 2, 3}) {
        const Tensor part = floats.slice(1, {.step = step}),
                     wanted = whole.slice(1, {.step = step});
        check_equal(part.clone().to(int64), wanted);
        check_equal(part.to(bool_), wanted != 0);
        check_equal(wanted.to(uint8).to(float32).to(int64), wanted.to(uint8).to(int64));
      }
      check_equal(flip(floats, 1).to(int64), flip(whole, 1));
      check_equal(floats.narrow(1, 0, 1).expand({3, n}).clone().to(int64),
                  whole.narrow(1, 0, 1).expand({3, n}));
    }
  });
}

TEST_CASE("argmax and argmin find the first extreme, or the first NaN") {
  on_every_isa([] {
    for (const int64_t n : {1, 3, 8, 17, 70, 300}) {
      const Tensor ties = round(randn({n, 5, n}) * 2);
      for (const Tensor& x : {ties, where(rand_like(ties) < 0.02, NAN, ties).transpose(0, 1)}) {
        for (const int64_t axis : {0, 1, 2}) {
          check_equal(argmax(x, axis), argmax(x.to(float64), axis));
          check_equal(argmin(x, axis), argmin(x.to(float64), axis));
        }
        check_equal(argmax(x), argmax(x.to(float64)));
      }
    }
  });
}

TEST_CASE("group norm matches its definition in every layout, and with a large mean") {
  for (const Shape& shape : {Shape{3, 6}, {2, 3, 5, 7}, {1, 51, 19, 17}, {2, 6, 9001}}) {
    const Tensor values = randn(shape) + 30;
    for (const Tensor& x : {values, values.transpose(1, -1).contiguous().transpose(1, -1),
                            values.transpose(0, 1).contiguous().transpose(0, 1)}) {
      check_against_float64({x, randn({shape[1]}), randn({shape[1]})}, [](const auto& in) {
        return group_norm(in[0], in[0].dim() == 2 ? 1 : 3, in[1] / 50, in[2] / 50);
      });
    }
  }
}

TEST_CASE("running sums, norms and triangles match float64 along every axis") {
  const Tensor x = randn({3, 19, 300});
  for (const int64_t axis : {0, 1, 2}) {
    check_against_float64({x}, [&](const auto& in) { return cumsum(in[0], axis); });
    check_against_float64({x}, [&](const auto& in) { return norm(in[0], 2, axis); });
  }
  check_against_float64({x}, [](const auto& in) { return norm(in[0], 2, {0, 2}); });
  check_against_float64({x.transpose(1, 2)}, [](const auto& in) { return triu(in[0], -7); });
}

TEST_CASE("rows with gaps between them reduce as dense ones do") {
  const Tensor x = randn({5, 1, 19, 40}).narrow(3, 2, 21);
  for (const Dims& axes : {Dims{0}, {3}, {1, 2}, {0, 3}, {}}) {
    check_equal(amax(x, axes), amax(x.contiguous(), axes));
    check_close(norm(x, 2, axes), norm(x.contiguous(), 2, axes));
  }
}

TEST_CASE("a float32 power is the float64 one, rounded") {
  const Tensor special = tensor(
      {0.0, -0.0, 1.0, -1.0, -2.0, 2.0, 3.0, 1e-40, 1e30, -1e30, HUGE_VAL, -HUGE_VAL, double{NAN}});
  const Tensor base = cat({special, exp(randn({50}) * 5)}).unsqueeze(1);
  const Tensor exponent = cat({special, randn({50}) * 5});
  const Tensor expected = pow(base.to(float64), exponent.to(float64)).to(float32);
  on_every_isa([&] { check_close(pow(base, exponent), expected, 1.2e-7, 1e-44); });
}

TEST_CASE("padding from the tensor itself may crop as well") {
  const Tensor x = arange(5.0).requires_grad_();
  check_equal(pad(x, {-1, 2}, "reflect"), tensor({1.0, 2.0, 3.0, 4.0, 3.0, 2.0}));
  check_equal(pad(x, {2, -2}, "circular"), tensor({3.0, 4.0, 0.0, 1.0, 2.0}));
  const Tensor y = pad(x, {3, -4}, "replicate");
  y.sum().backward();
  check_equal(y, zeros({4}));
  check_equal(x.grad(), tensor({4.0, 0.0, 0.0, 0.0, 0.0}));
}

TEST_CASE("padding from the tensor itself repeats the elements that an index would pick") {
  const std::string mode = GENERATE("reflect", "replicate", "circular");
  const auto pick_along = [&](const Tensor& x, int axis, int64_t before, int64_t after) {
    const int64_t n = x.size(axis);
    std::vector<int64_t> index;
    for (int64_t i = -before; i < n + after; ++i) {
      index.push_back(mode == "reflect"     ? n - 1 - std::abs(n - 1 - std::abs(i))
                      : mode == "replicate" ? std::clamp<int64_t>(i, 0, n - 1)
                                            : (i + n) % n);
    }
    return index_select(x, axis, tensor(index));
  };
  for (const auto format : {MemoryFormat::contiguous, MemoryFormat::channels_last}) {
    for (const Shape& p : {Shape{1, 1, 1, 1}, {19, 11, 0, 12}, {-3, 19, 12, -5}, {0, 0, -1, 0}}) {
      INFO(mode << " by " << to_string(p));
      const Tensor x = randn({9, 40, 13, 20}).contiguous(format).requires_grad_();
      const Tensor twin = x.detach().requires_grad_();
      const Tensor y = pad(x, p, mode);
      const Tensor expected = pick_along(pick_along(twin, 3, p[0], p[1]), 2, p[2], p[3]);
      check_equal(y, expected);
      const Tensor upstream = randint(-9, 10, y.shape()).to(float32).contiguous(format);
      y.backward(upstream);
      expected.backward(upstream);
      check_equal(x.grad(), twin.grad());
    }
  }
}

TEST_CASE("triangles equal a mask, for any diagonal, dtype and size") {
  for (const Shape& shape : {Shape{900, 5, 5}, {3, 7, 2}, {2, 9}, {2, 0, 3}, {2, 3, 0}}) {
    for (const DType dtype : {float32, int8, float64}) {
      const Tensor x = randint(1, 99, shape).to(dtype);
      const Tensor offset = arange(x.size(-1)) - arange(x.size(-2)).unsqueeze(1);
      for (const int64_t diagonal : {-99, -2, 0, 1, 99}) {
        check_equal(tril(x, diagonal), where(offset <= diagonal, x, 0));
        check_equal(triu(x, diagonal), where(offset >= diagonal, x, 0));
      }
    }
  }
}

TEST_CASE("many short rows reduce, and rows with gaps meet numbers, as in float64") {
  for (const int64_t length : {2, 5, 7, 33, 100}) {
    const Tensor x = randn({101, length + 3}).narrow(1, 1, length);
    check_against_float64({x * 0.1 + 1}, [](const auto& in) {
      const Tensor rows = in[0].narrow(0, 1, 100);
      return cat({prod(rows, 1), norm(rows, 2, 1), amax(rows, 1)});
    });
    check_against_float64({x, randn({101, 1})}, [](const auto& in) {
      return cat({clamp(in[0], -0.5, 1), leaky_relu(in[0], 0.25), in[0] + in[0], in[0] * in[1]});
    });
  }
}

TEST_CASE("long stretches of an index select what single elements do") {
  const Tensor x = randn({3, 4, 9, 50});
  for (const char* mode : {"reflect", "replicate", "circular"}) {
    check_against_float64({x}, [&](const auto& in) { return pad(in[0], {1, 2, 2, 1}, mode); });
  }
  const Tensor table = randn({9, 12}).narrow(1, 2, 7), rows = randint(0, 9, {20});
  check_equal(embedding(rows, table), embedding(rows, table.contiguous()));
}

TEST_CASE("logic on bools agrees with arithmetic, across memory orders") {
  const Tensor a = rand({70, 90}) < 0.5, b = (rand({90, 70}) < 0.5).t();
  const Tensor count = a.to(int64) + b.to(int64);
  check_equal(logical_and(a, b), count == 2);
  check_equal(logical_or(a, b), count > 0);
  check_equal(logical_xor(a, b), count == 1);
  check_equal(a == b, count != 1);
  const Tensor rare = rand({70, 90}) < 0.01;
  for (const int64_t axis : {0, 1}) {
    check_equal(any(rare, axis), sum(rare, axis) > 0);
    check_equal(all(logical_not(rare), axis), sum(rare, axis) == 0);
  }
}
