#include <algorithm>
#include <stepgrad/core/tensor/codes.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/strided_loop.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad {
namespace {

thread_local int64_t layout_copies = 0;

template <class To, class From>
void copy_run(void* destination, const void* source, const Run& run) {
  To* __restrict to = static_cast<To*>(destination) + run.offset[0];
  const From* __restrict from = static_cast<const From*>(source) + run.offset[1];
  const int64_t length = run.length;
  const int64_t to_step = run.step[0];
  const int64_t from_step = run.step[1];
  if (to_step == 1 && from_step == 1) {
    for (int64_t i = 0; i < length; ++i) to[i] = convert_element<To>(from[i]);
  } else if (to_step == 1 && from_step == 0) {
    std::fill_n(to, length, convert_element<To>(*from));
  } else {
    for (int64_t i = 0; i < length; ++i) to[i * to_step] = convert_element<To>(from[i * from_step]);
  }
}

}  // namespace

void copy_elements(const Tensor& destination, const Tensor& source) {
  const auto copy = visit_dtype(destination.dtype(), [&]<class To>() {
    return visit_dtype(source.dtype(), []<class From>() { return &copy_run<To, From>; });
  });
  const void* from = source.raw_data();
  void* to = destination.mutable_raw_data();
  const Shape& shape = destination.shape();
  for_each_run(shape,
               {destination.strides(), broadcast_strides(source.shape(), source.strides(), shape)},
               2, [&](const Run& run) { copy(to, from, run); });
}

void fill_elements(const Tensor& destination, Scalar value) {
  visit_dtype(destination.dtype(), [&]<class T>() {
    const T element = value.to<T>();
    void* to = destination.mutable_raw_data();
    for_each_run(destination.shape(), {destination.strides()}, 1,
                 [&](const Run& run) { copy_run<T, T>(to, &element, run); });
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
