#include <algorithm>
#include <stepgrad/core/kernels/transpose.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/codes.hpp>
#include <stepgrad/core/tensor/convert.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/strided_loop.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad {
namespace {

thread_local int64_t layout_copies = 0;

void copy_strided(const Tensor& destination, const void* source, DType dtype,
                  const Shape& strides) {
  const Converter convert = converter(destination.dtype(), dtype);
  const int64_t to_size = element_size(destination.dtype());
  const int64_t from_size = element_size(dtype);
  const auto* from = static_cast<const char*>(source);
  auto* to = static_cast<char*>(destination.mutable_raw_data());
  for_each_sheet(destination.shape(), {destination.strides(), strides}, 2, [&](const Sheet& sheet) {
    const Run& run = sheet.run;
    transfer(convert, {to + run.offset[0] * to_size, run.step[0], sheet.row_step[0],
                       from + run.offset[1] * from_size, run.step[1], sheet.row_step[1], run.length,
                       sheet.rows});
  });
}

/// The axis along which neighbours lie side by side, or -1.
int adjacent_axis(const Shape& shape, const Shape& strides) {
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] == 1) return axis;
  }
  return -1;
}

/// Takes out of `shape` an axis, with all that continue it in both layouts, and returns their size.
int64_t take_merged(Shape& shape, const Shape& a, const Shape& b, int first) {
  int64_t size = std::exchange(shape[first], 1);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1 || a[axis] != a[first] * size || b[axis] != b[first] * size) continue;
    size *= std::exchange(shape[axis], 1);
    axis = -1;
  }
  return size;
}

/// Copies by tiles, if the two tensors have their neighbours along different axes.
bool copy_transposed(const Tensor& destination, const Tensor& source, Shape from_strides) {
  const int64_t size = element_size(source.dtype());
  if (source.dtype() != destination.dtype() || (size != 1 && size != 4)) return false;
  Shape shape = destination.shape();
  Shape to_strides = destination.strides();
  const int down = adjacent_axis(shape, to_strides);
  const int across = adjacent_axis(shape, from_strides);
  if (down < 0 || across < 0 || down == across || from_strides[down] <= 1 || shape.numel() == 0) {
    return false;
  }
  const int64_t rows = take_merged(shape, to_strides, from_strides, down);
  const int64_t columns = take_merged(shape, to_strides, from_strides, across);
  const int64_t to_stride = to_strides[across];

  // What is left of the loop counts matrices, and strips of columns within each.
  const int64_t strip = std::min<int64_t>(columns, 256);
  Shape first_column = Shape::filled(shape.size(), 0);
  shape[across] = ceil_div(columns, strip);
  to_strides[across] *= strip;
  from_strides[across] = first_column[across] = strip;
  const auto& family = kernels<TransposeKernels>();
  const TransposeKernel kernel = size == 1 ? family.bytes : family.words;
  const auto* from = static_cast<const char*>(source.raw_data());
  auto* to = static_cast<char*>(destination.mutable_raw_data());
  for_each_run(shape, {to_strides, from_strides, first_column}, rows * strip, [&](const Run& run) {
    for (int64_t i = 0; i < run.length; ++i) {
      const auto offset = [&](int operand) { return run.offset[operand] + i * run.step[operand]; };
      kernel(to + offset(0) * size, to_stride, from + offset(1) * size, from_strides[down], rows,
             std::min(strip, columns - offset(2)));
    }
  });
  return true;
}

}  // namespace

void copy_elements(const Tensor& destination, const Tensor& source) {
  const Shape strides = broadcast_strides(source.shape(), source.strides(), destination.shape());
  if (copy_transposed(destination, source, strides)) return;
  copy_strided(destination, source.raw_data(), source.dtype(), strides);
}

void fill_elements(const Tensor& destination, Scalar value) {
  visit_dtype(destination.dtype(), [&]<class T>() {
    const T element = value.to<T>();
    copy_strided(destination, &element, destination.dtype(), Shape::filled(destination.dim(), 0));
  });
}

Tensor in_order(const Tensor& x, const Shape& order) {
  if (same_layout(x.shape(), x.strides(), dense_strides(x.shape(), order))) return x;
  if (auto codes = codes_of(x)) {
    codes->bytes = in_order(codes->bytes, order);
    return from_codes(*std::move(codes));
  }
  ++layout_copies;
  Tensor copy = empty_in_order(x.shape(), order, x.dtype());
  copy_elements(copy, x);
  return copy;
}

Tensor in_format(const Tensor& x, MemoryFormat format) {
  return in_order(x, memory_order(x.dim(), format));
}

Tensor in_order_of(const Tensor& x, const Tensor& model) {
  return in_order(x, memory_order(model.shape(), model.strides()));
}

int64_t layout_copy_count() { return layout_copies; }

}  // namespace stepgrad
