#include <algorithm>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/shape.hpp>

namespace stepgrad {

Shape Shape::filled(int size, int64_t value) {
  Shape shape;
  for (int i = 0; i < size; ++i) shape.push_back(value);
  return shape;
}

Shape Shape::range(int first, int last) {
  Shape axes;
  for (int axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

void Shape::insert(int position, int64_t value) {
  STEPGRAD_CHECK(size_ < max_rank, ValueError,
                 "a tensor has at most {} dimensions; merge some with reshape", max_rank);
  for (int i = size_++; i > position; --i) values_[i] = values_[i - 1];
  values_[position] = value;
}

void Shape::erase(int position) {
  for (int i = position + 1; i < size_; ++i) values_[i - 1] = values_[i];
  values_[--size_] = 0;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const int64_t value : shape) text += (text.size() > 1 ? ", " : "") + std::to_string(value);
  return text + "]";
}

int wrap_axis(std::string_view op, int64_t axis, int rank) {
  STEPGRAD_CHECK(rank > 0, IndexError, "{}: got axis {}, but the tensor has no axes", op, axis);
  STEPGRAD_CHECK(axis >= -rank && axis < rank, IndexError,
                 "{}: axis {} is out of range; expected {} to {}", op, axis, -rank, rank - 1);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (int i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    STEPGRAD_CHECK(size == shorter[i] || size == 1 || shorter[i] == 1, ValueError,
                   "{}: shapes {} and {} do not broadcast; counting from the last axis, sizes must "
                   "be equal or 1",
                   op, to_string(a), to_string(b));
    if (size == 1) size = shorter[i];
  }
  return result;
}

Shape memory_order(int rank, MemoryFormat format) {
  Shape order = Shape::range(0, rank);
  if (format == MemoryFormat::channels_last && rank > 2) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  return order;
}

Shape memory_order(const Shape& shape, const Shape& strides) {
  // An axis of size 1 or stride 0 says nothing about the order, so it keeps its place.
  const auto telling = [&](int64_t axis) { return shape[axis] > 1 && strides[axis] != 0; };
  Shape order = Shape::range(0, shape.size());
  for (int i = 0; i < order.size(); ++i) {
    for (int j = i + 1; j < order.size() && telling(order[i]); ++j) {
      if (telling(order[j]) && strides[order[j]] > strides[order[i]]) std::swap(order[i], order[j]);
    }
  }
  return order;
}

Shape dense_strides(const Shape& shape, const Shape& order) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int i = order.size() - 1; i >= 0; --i) {
    strides[order[i]] = stride;
    const bool overflow =
        __builtin_mul_overflow(stride, std::max<int64_t>(shape[order[i]], 1), &stride);
    STEPGRAD_CHECK(shape[order[i]] >= 0 && !overflow && stride < (int64_t{1} << 48), ValueError,
                   "no tensor can have shape {}: sizes must be 0 or more, and their product below "
                   "2^48",
                   to_string(shape));
  }
  return strides;
}

Shape dense_strides(const Shape& shape, MemoryFormat format) {
  return dense_strides(shape, memory_order(shape.size(), format));
}

bool same_layout(const Shape& shape, const Shape& a, const Shape& b) {
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && a[axis] != b[axis]) return shape.numel() == 0;
  }
  return true;
}

}  // namespace stepgrad
