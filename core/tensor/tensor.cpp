#include <atomic>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/recycling.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad {

TensorImpl& Tensor::impl() const {
  STEPGRAD_CHECK(impl_, ValueError,
                 "got an undefined tensor (default-constructed, or the gradient of a tensor that "
                 "backward has not reached); test defined() first");
  return *impl_;
}

uint64_t Tensor::id() const { return impl().id; }
DType Tensor::dtype() const { return impl().dtype; }
const Shape& Tensor::shape() const { return impl().layout.shape; }
const Shape& Tensor::strides() const { return impl().layout.strides; }

bool Tensor::is_contiguous(MemoryFormat format) const {
  if (dim() == 1) return strides()[0] == 1 || shape()[0] <= 1;
  return same_layout(shape(), strides(), dense_strides(shape(), format));
}

bool Tensor::is_dense() const {
  return same_layout(shape(), strides(), dense_strides(shape(), memory_order(shape(), strides())));
}

const void* Tensor::raw_data() const {
  return static_cast<const char*>(impl().storage->read()) +
         impl().layout.offset * element_size(dtype());
}

void* Tensor::mutable_raw_data() const {
  return static_cast<char*>(impl().storage->write()) + impl().layout.offset * element_size(dtype());
}

void Tensor::require_dtype(DType expected) const {
  STEPGRAD_CHECK(dtype() == expected, TypeError,
                 "data: the tensor holds {}, but was read as {}; convert it with to()",
                 to_string(dtype()), to_string(expected));
}

Scalar Tensor::only_element() const {
  STEPGRAD_CHECK(numel() == 1, ValueError,
                 "item: got shape {}, expected one element; index or reduce the tensor first",
                 to_string(shape()));
  return visit_dtype(dtype(), [&]<class T>() { return Scalar(*flat_copy(dtype()).data<T>()); });
}

Tensor make_tensor(std::shared_ptr<Storage> storage, const Layout& layout, DType dtype) {
  static std::atomic<uint64_t> last_id = 0;
  const uint64_t id = last_id.fetch_add(1, std::memory_order_relaxed) + 1;
  return Tensor(make_recycled<TensorImpl>(TensorImpl{std::move(storage), layout, dtype, id}));
}

Tensor with_layout(const Tensor& x, const Layout& layout) {
  Tensor view = make_tensor(x.impl().storage, layout, x.dtype());
  view.impl().is_view = true;
  return view;
}

bool is_exclusive(const Tensor& x) {
  return x.shared_impl().use_count() == 1 && x.impl().storage.use_count() == 1 &&
         !x.impl().storage->is_foreign();
}

Tensor empty_in_order(const Shape& shape, const Shape& order, DType dtype) {
  const Layout layout{shape, dense_strides(shape, order)};
  return make_tensor(make_recycled<Storage>(shape.numel() * element_size(dtype)), layout, dtype);
}

Tensor empty(const Shape& shape, DType dtype, MemoryFormat format) {
  return empty_in_order(shape, memory_order(shape.size(), format), dtype);
}

Tensor empty_like(const Tensor& x, std::optional<DType> dtype) {
  return empty_in_order(x.shape(), memory_order(x.shape(), x.strides()), dtype.value_or(x.dtype()));
}

Tensor from_blob(void* data, const Shape& shape, DType dtype, std::optional<Shape> strides,
                 std::shared_ptr<void> owner) {
  const Shape row_major = dense_strides(shape, MemoryFormat::contiguous);
  const Layout layout{shape, strides.value_or(row_major)};
  STEPGRAD_CHECK(layout.strides.size() == shape.size(), ValueError,
                 "from_blob: got strides {} for shape {}, expected one for each axis",
                 to_string(layout.strides), to_string(shape));
  STEPGRAD_CHECK(data != nullptr || shape.numel() == 0, ValueError,
                 "from_blob: got a null pointer for shape {}", to_string(shape));
  int64_t extent = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    STEPGRAD_CHECK(layout.strides[axis] >= 0, ValueError,
                   "from_blob: got strides {}, expected none below 0; copy the data first",
                   to_string(layout.strides));
    extent += (shape[axis] - 1) * layout.strides[axis];
  }
  const int64_t bytes = shape.numel() == 0 ? 0 : extent * element_size(dtype);
  return make_tensor(make_recycled<Storage>(data, bytes, std::move(owner)), layout, dtype);
}

}  // namespace stepgrad
