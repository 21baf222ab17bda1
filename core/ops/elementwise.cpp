#include <algorithm>
#include <functional>
#include <stepgrad/core/kernels/formulas.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/convert.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/strided_loop.hpp>
#include <utility>

namespace stepgrad {
namespace {

template <class T, Formula f>
void scalar_kernel(T* out, const T* a, const T* b, const T* c, int64_t length) {
  for (int64_t i = 0; i < length; ++i) out[i] = formulas::evaluate<f>(a[i], b[i], c[i]);
}

template <class T, int... f>
ElementwiseKernel<T> scalar_kernel_for(Formula formula, std::integer_sequence<int, f...>) {
  static constexpr std::array table{scalar_kernel<T, static_cast<Formula>(f)>...};
  return table.at(static_cast<size_t>(formula));
}

/// The compiler vectorizes these on bytes, but not on bools.
template <class Logic, uint8_t flip = 0>
void logic_kernel(bool* out, const bool* a, const bool* b, const bool* /*c*/, int64_t length) {
  auto* to = reinterpret_cast<uint8_t*>(out);
  const auto *x = reinterpret_cast<const uint8_t*>(a), *y = reinterpret_cast<const uint8_t*>(b);
#pragma GCC unroll 4
  for (int64_t i = 0; i < length; ++i) to[i] = Logic()(x[i], y[i]) ^ flip;
}

struct FirstBit {
  uint8_t operator()(uint8_t a, uint8_t /*b*/) const { return a; }
};

ElementwiseKernel<bool> logic_kernel_for(Formula formula) {
  switch (formula) {
    case Formula::logical_and: return logic_kernel<std::bit_and<>>;
    case Formula::logical_or: return logic_kernel<std::bit_or<>>;
    case Formula::logical_xor:
    case Formula::ne: return logic_kernel<std::bit_xor<>>;
    case Formula::eq: return logic_kernel<std::bit_xor<>, 1>;
    case Formula::logical_not: return logic_kernel<FirstBit, 1>;
    default: return nullptr;
  }
}

Shape strides_in(const Shape& shape, const Tensor& x) {
  return broadcast_strides(x.shape(), x.strides(), shape);
}

/// A tensor's part in an elementwise loop.
struct Port {
  char* data = nullptr;
  int64_t size = 0;
  Converter convert = nullptr;  ///< To the kernel's type, or from it for the result.
  bool same_type = false;
  Shape strides;
};
using Ports = std::array<Port, max_loop_operands>;  // The result, and then the operands.

/// Kernels take adjacent elements of one type. A tensor that is broadcast, strided or of another
/// dtype goes through a buffer that stays in the cache, and that holds several rows if they are
/// short.
template <class T>
void run_sheet(ElementwiseKernel<T> kernel, const Ports& ports, int count, const Sheet& sheet) {
  constexpr int64_t capacity = 1024;
  alignas(64) T buffers[max_loop_operands][capacity];
  const Run& run = sheet.run;
  bool buffered = false, has_gaps = false;
  for (int i = 0; i < count; ++i) {
    buffered |= !ports[i].same_type || run.step[i] != 1;
    has_gaps |= run.step[i] == 1 && sheet.row_step[i] > run.length;
  }
  const int64_t width = buffered ? capacity : run.length;
  // Rows with gaps have to be copied to be joined, which only the shortest repay.
  const int64_t longest_joined = has_gaps && !buffered ? 48 : capacity / 4;
  const int64_t band = run.length <= longest_joined ? capacity / run.length : 1;
  for (int64_t row = 0; row < sheet.rows; row += band) {
    const int64_t rows = std::min(band, sheet.rows - row);
    for (int64_t column = 0; column < run.length; column += width) {
      const int64_t length = std::min(width, run.length - column);
      const auto place = [&](int i) {
        return ports[i].data +
               (run.offset[i] + row * sheet.row_step[i] + column * run.step[i]) * ports[i].size;
      };
      std::array<T*, max_loop_operands> at{};
      for (int i = 0; i < count; ++i) {
        const bool direct =
            ports[i].same_type && run.step[i] == 1 && (rows == 1 || sheet.row_step[i] == length);
        at[i] = direct ? reinterpret_cast<T*>(place(i)) : buffers[i];
        const bool still_filled = (column > 0 && run.step[i] == 0) ||
                                  (row > 0 && sheet.row_step[i] == 0 && length == run.length);
        if (i == 0 || direct || still_filled) continue;
        transfer(ports[i].convert,
                 {at[i], 1, length, place(i), run.step[i], sheet.row_step[i], length, rows});
      }
      kernel(at[0], at[1], at[count > 2 ? 2 : 1], at[count - 1], rows * length);
      if (at[0] != buffers[0]) continue;
      transfer(ports[0].convert,
               {place(0), run.step[0], sheet.row_step[0], at[0], 1, length, length, rows});
    }
  }
}

/// Long rows need no buffer if each later operand has one number for a row. Returns whether the
/// sheet is such.
template <class T>
bool run_by_number(ElementwiseKernel<T> kernel, const Ports& ports, int count, const Sheet& sheet) {
  const Run& run = sheet.run;
  if (run.length < 32 || run.step[0] != 1 || run.step[1] != 1) return false;
  if (run.step[2] != 0 || run.step[3] != 0 || !ports[0].same_type || !ports[1].same_type)
    return false;
  std::array<T, max_loop_operands> numbers{};
  for (int64_t row = 0; row < sheet.rows; ++row) {
    const auto at = [&](int i) {
      return reinterpret_cast<T*>(ports[i].data +
                                  (run.offset[i] + row * sheet.row_step[i]) * ports[i].size);
    };
    for (int i = 2; i < count; ++i) {
      if (ports[i].same_type) {
        numbers[i] = *at(i);
      } else if (row == 0 || sheet.row_step[i] != 0) {
        ports[i].convert({&numbers[i], 1, 1, at(i), 1, 1, 1, 1});
      }
    }
    kernel(at(0), at(1), &numbers[2], &numbers[3], run.length);
  }
  return true;
}

/// Whether reading `x` in the memory order of `out` would take one element from each cache line.
bool lies_across(const Tensor& x, const Tensor& out) {
  if (out.numel() < 4096 || x.shape() != out.shape() || x.strides() == out.strides()) return false;
  int fastest = -1;
  for (const int64_t axis : memory_order(out.shape(), out.strides())) {
    if (out.shape()[axis] > 1) fastest = static_cast<int>(axis);
  }
  return x.strides()[fastest] >= 8;
}

template <class T>
void run_kernel(ElementwiseKernel<T> kernel, const Tensor& out, Operands operands, int64_t cost,
                ElementwiseKernel<T> by_number = nullptr) {
  const auto port = [&](const Tensor& x, const void* data, Converter convert) {
    return Port{static_cast<char*>(const_cast<void*>(data)), element_size(x.dtype()), convert,
                x.dtype() == dtype_of<T>(), strides_in(out.shape(), x)};
  };
  Ports ports;
  int count = 1;
  std::array<Tensor, max_loop_operands> reordered;
  for (const Tensor& given : operands) {
    if (lies_across(given, out)) {
      reordered[count] = empty_like(out, given.dtype());
      copy_elements(reordered[count], densified(given));
    }
    const Tensor& x = reordered[count].defined() ? reordered[count] : given;
    ports[count++] = port(x, x.raw_data(), converter(dtype_of<T>(), x.dtype()));
  }
  ports[0] = port(out, out.mutable_raw_data(), converter(out.dtype(), dtype_of<T>()));
  for_each_sheet(out.shape(),
                 {ports[0].strides, ports[1].strides, ports[2].strides, ports[3].strides}, cost,
                 [&](const Sheet& sheet) {
                   if (by_number != nullptr && run_by_number(by_number, ports, count, sheet))
                     return;
                   run_sheet(kernel, ports, count, sheet);
                 });
}

int kind(DType dtype) { return is_floating_point(dtype) ? 2 : (is_integer(dtype) ? 1 : 0); }

/// How many elements of memory `x` reads.
int64_t distinct_elements(const Tensor& x) {
  int64_t count = 1;
  for (int axis = 0; axis < x.dim(); ++axis) count *= x.strides()[axis] == 0 ? 1 : x.shape()[axis];
  return count;
}

}  // namespace

DType result_type(Operands operands) {
  std::optional<DType> with_axes;
  DType without_axes = bool_;
  for (const Tensor& x : operands) {
    if (x.dim() == 0) without_axes = promote_types(without_axes, x.dtype());
    if (x.dim() > 0) with_axes = promote_types(with_axes.value_or(bool_), x.dtype());
  }
  return with_axes && kind(*with_axes) >= kind(without_axes) ? *with_axes : without_axes;
}

void require_floating(const char* op, const Tensor& x) {
  STEPGRAD_CHECK(is_floating_point(x.dtype()), TypeError,
                 "{}: got {}, expected floats; convert with to(float32)", op, to_string(x.dtype()));
}

Tensor empty_for(std::string_view op, Operands operands, DType dtype) {
  Shape shape;
  const Tensor* largest = operands.begin();
  for (const Tensor& x : operands) {
    shape = broadcast_shapes(op, shape, x.shape());
    if (distinct_elements(x) > distinct_elements(*largest)) largest = &x;
  }
  return empty_in_order(shape, memory_order(shape, strides_in(shape, *largest)), dtype);
}

void compute_into(const Tensor& out, Formula formula, Operands operands, DType dtype) {
  const int64_t cost = formula > Formula::div ? 6 : 2;
  const auto& vectorized = kernels<ElementwiseKernels>();
  if (dtype == float32) {
    if (formula == Formula::pow) return run_kernel(vectorized.pow, out, operands, 24);
    const int f = static_cast<int>(formula);
    return run_kernel(vectorized.of[f], out, operands, cost, vectorized.by_number[f]);
  }
  if (const auto logic = logic_kernel_for(formula); dtype == bool_ && logic != nullptr) {
    return run_kernel(logic, out, operands, 1);
  }
  if (is_floating_point(dtype)) {
    constexpr std::make_integer_sequence<int, formula_count> all;
    return run_kernel(scalar_kernel_for<double>(formula, all), out, operands, 4 * cost);
  }
  constexpr std::make_integer_sequence<int, integer_formula_count> all;
  run_kernel(scalar_kernel_for<int64_t>(formula, all), out, operands, 4 * cost);
}

Tensor compute(Formula formula, Operands operands, std::optional<DType> dtype,
               std::string_view op) {
  Tensor out = empty_for(op, operands, dtype.value_or(operands.begin()->dtype()));
  compute_into(out, formula, operands, out.dtype());
  return out;
}

}  // namespace stepgrad
