#include <algorithm>
#include <cmath>
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/joining.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/convert.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad {
namespace {

Tensor filled(Tensor x, Scalar value) {
  fill_elements(x, value);
  return x;
}

/// Element `first + i` is `element(first, i)`, computed in int64 or double and then converted. The
/// compiler vectorizes a count in int, but not one in int64.
template <class Element>
Tensor tabulate(int64_t count, DType dtype, const Element& formula) {
  using T = decltype(formula(0, 0));
  constexpr int64_t piece = 1024;
  Tensor result = empty({count}, dtype);
  auto* out = static_cast<char*>(result.mutable_raw_data());
  const Converter convert = converter(dtype, dtype_of<T>());
  parallel_for(count, 3, [&](int64_t begin, int64_t end) {
    const Element element = formula;  // A copy, which the compiler keeps in registers.
    std::array<T, piece> values;      // NOLINT(*-member-init): written before it is read.
    for (int64_t first = begin; first < end; first += piece) {
      const auto length = static_cast<int>(std::min(piece, end - first));
      void* place = out + first * element_size(dtype);
      T* to = dtype == dtype_of<T>() ? static_cast<T*>(place) : values.data();
      for (int i = 0; i < length; ++i) to[i] = element(first, i);
      if (to != place) convert({place, 1, 0, to, 1, 0, length, 1});
    }
  });
  return result;
}

}  // namespace

Tensor full(const Shape& shape, Scalar value, std::optional<DType> dtype) {
  return filled(empty(shape, dtype.value_or(value.default_dtype())), value);
}
Tensor zeros(const Shape& shape, DType dtype) { return full(shape, 0, dtype); }
Tensor ones(const Shape& shape, DType dtype) { return full(shape, 1, dtype); }

Tensor full_like(const Tensor& x, Scalar value) { return filled(empty_like(x), value); }
Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }
Tensor ones_like(const Tensor& x) { return full_like(x, 1); }

Tensor arange(Scalar start, Scalar end, Scalar step, std::optional<DType> dtype) {
  const auto first = start.to<double>();
  const auto stride = step.to<double>();
  const double span = (end.to<double>() - first) / stride;
  STEPGRAD_CHECK(span >= 0 && span < 0x1p48, ValueError,
                 "arange: cannot go from {} to {} in steps of {}", first, end.to<double>(), stride);
  if (std::max({start.dtype(), end.dtype(), step.dtype()}) == float64) {
    return tabulate(
        static_cast<int64_t>(std::ceil(span)), dtype.value_or(float32),
        [=](int64_t n, int i) { return first + (static_cast<double>(n) + i) * stride; });
  }
  const __int128_t from = start.to<int64_t>();
  const auto by = step.to<int64_t>();
  const auto count = static_cast<int64_t>((end.to<int64_t>() - from + by - (by > 0 ? 1 : -1)) / by);
  return tabulate(count, dtype.value_or(int64), [=](uint64_t n, int i) {
    return static_cast<int64_t>(uint64_t(from) + (n + i) * by);
  });
}

Tensor linspace(double start, double end, int64_t steps, DType dtype) {
  STEPGRAD_CHECK(steps >= 0, ValueError, "linspace: got {} steps, expected 0 or more", steps);
  const auto last = static_cast<double>(std::max<int64_t>(steps - 1, 1));
  const double step = (end - start) / last;
  // Each half is counted from its own end, so that both ends are exact.
  const auto from = [&](double origin, double first, int64_t count) {
    return tabulate(count, dtype, [=](int64_t n, int i) {
      return origin + (first + static_cast<double>(n) + i) * step;
    });
  };
  const int64_t half = steps == 1 ? 1 : steps / 2;
  const Unobserved unobserved;
  return cat({from(start, 0, half), from(end, static_cast<double>(half) - last, steps - half)});
}

Tensor eye(int64_t rows, std::optional<int64_t> columns, DType dtype) {
  Tensor result = zeros({rows, columns.value_or(rows)}, dtype);
  const Shape diagonal{std::min(rows, result.size(1))};
  fill_elements(with_layout(result, {diagonal, {result.size(1) + 1}}), 1);
  return result;
}

Tensor tensor(std::initializer_list<Scalar> values, std::optional<DType> dtype) {
  DType widest = values.size() == 0 ? float32 : bool_;
  for (const Scalar& value : values) widest = std::max(widest, value.default_dtype());
  Tensor result = empty({static_cast<int64_t>(values.size())}, dtype.value_or(widest));
  visit_dtype(result.dtype(), [&]<class T>() {
    std::transform(values.begin(), values.end(), result.mutable_data<T>(),
                   [](const Scalar& value) { return value.to<T>(); });
  });
  return result;
}

}  // namespace stepgrad
