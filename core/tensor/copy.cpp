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
  for_each_run(destination.shape(), {destination.strides(), strides}, 2, [&](const Run& run) {
    convert(to + run.offset[0] * to_size, run.step[0], from + run.offset[1] * from_size,
            run.step[1], run.length);
  });
}

}  // namespace

void copy_elements(const Tensor& destination, const Tensor& source) {
  copy_strided(destination, source.raw_data(), source.dtype(),
               broadcast_strides(source.shape(), source.strides(), destination.shape()));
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
