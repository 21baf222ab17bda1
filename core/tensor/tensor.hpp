#pragma once

#include <memory>
#include <optional>
#include <stepgrad/core/tensor/dtype.hpp>
#include <stepgrad/core/tensor/scalar.hpp>
#include <stepgrad/core/tensor/shape.hpp>
#include <vector>

namespace stepgrad {

class Storage;
struct Node;
struct Pending;
struct TensorImpl;

/// One entry of an index: `x[{0, Slice{}, Slice{1, -1}}]` is Python's `x[0, :, 1:-1]`.
struct Slice {
  std::optional<int64_t> start{}, stop{};
  int64_t step = 1;
};
/// A position or a `Slice`.
struct Index {
  Index(int64_t position) : position(position) {}
  Index(Slice slice) : slice(slice) {}
  std::optional<int64_t> position;
  Slice slice;
};

/// A handle to an n-dimensional array. Copies of the handle are the same tensor; `clone` makes
/// another. A default-constructed handle is undefined and stands for "none".
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(std::shared_ptr<TensorImpl> impl) : impl_(std::move(impl)) {}

  /// False for a default-constructed handle, on which nearly every other call throws.
  bool defined() const { return impl_ != nullptr; }
  /// Equal for handles to one tensor, and never reused.
  uint64_t id() const;
  DType dtype() const;
  const Shape& shape() const;
  const Shape& strides() const;  ///< In elements.
  int dim() const { return shape().size(); }
  int64_t size(int64_t axis) const { return shape()[wrap_axis("size", axis, dim())]; }
  int64_t numel() const { return shape().numel(); }
  int64_t nbytes() const { return numel() * element_size(dtype()); }
  bool is_contiguous(MemoryFormat format = MemoryFormat::contiguous) const;
  /// Whether the elements fill a stretch of memory, in any order of the axes.
  bool is_dense() const;

  // Elements. Pointers are to the first element; the rest lie at `strides()`.
  /// The first element, of any dtype.
  const void* raw_data() const;
  /// Counts as a change to the tensor. Finish writing before the next op reads it.
  void* mutable_raw_data() const;
  /// The first element. `T` must match the dtype.
  template <class T>
  const T* data() const {
    require_dtype(dtype_of<T>());
    return static_cast<const T*>(raw_data());
  }
  /// The same for writing, by the rule of `mutable_raw_data`.
  template <class T>
  T* mutable_data() const {
    require_dtype(dtype_of<T>());
    return static_cast<T*>(mutable_raw_data());
  }
  /// The value of a tensor with one element.
  template <class T = double>
  T item() const {
    return only_element().to<T>();
  }
  /// The elements in row-major order, converted to T.
  template <class T = float>
  std::vector<T> to_vector() const {
    const Tensor flat = flat_copy(dtype_of<T>());
    return std::vector<T>(flat.data<T>(), flat.data<T>() + numel());
  }

  // Views share memory with this tensor. `reshape` and `flatten` copy only if they must.
  Tensor reshape(const Shape& shape) const;
  Tensor view(const Shape& shape) const;
  Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1) const;
  Tensor squeeze() const;
  Tensor squeeze(int64_t dim) const;
  Tensor unsqueeze(int64_t dim) const;
  Tensor permute(const Shape& dims) const;
  Tensor transpose(int64_t dim0, int64_t dim1) const;
  Tensor t() const;
  Tensor expand(const Shape& shape) const;
  /// Python's `start:stop:step` along one axis.
  Tensor slice(int64_t dim, const Slice& slice) const;
  Tensor narrow(int64_t dim, int64_t start, int64_t length) const;
  Tensor select(int64_t dim, int64_t index) const;
  Tensor operator[](int64_t index) const { return select(0, index); }
  /// `x[{0, Slice{}, Slice{1, -1}}]` is Python's `x[0, :, 1:-1]`.
  Tensor operator[](std::initializer_list<Index> indices) const;

  // These return the tensor itself when it already is what is asked for.
  Tensor contiguous(MemoryFormat format = MemoryFormat::contiguous) const;
  Tensor to(DType dtype) const;
  Tensor clone() const;

  // Ops are free functions. These few, which usually end an expression, are methods as well.
  Tensor sum(const Dims& dims = {}, bool keepdim = false) const;
  Tensor mean(const Dims& dims = {}, bool keepdim = false) const;
  Tensor max() const;
  Tensor min() const;
  Tensor argmax(std::optional<int64_t> dim = {}, bool keepdim = false) const;

  // Writes in place are not differentiated: where a gradient is at stake they need a NoGrad scope.
  const Tensor& copy_(const Tensor& source) const;
  const Tensor& fill_(Scalar value) const;
  const Tensor& zero_() const { return fill_(0); }

  // Autograd.
  bool requires_grad() const;
  const Tensor& requires_grad_(bool required = true) const;
  bool is_leaf() const;
  /// Undefined until a backward pass reaches this leaf. Later passes add to it.
  Tensor grad() const;
  /// Replaces `grad()`; `{}` clears it.
  void set_grad(const Tensor& grad) const;
  /// Keeps `grad()` for a tensor that is not a leaf. Call it before the tensor is used.
  void retain_grad() const;
  /// The same memory, cut off from the graph.
  Tensor detach() const;
  /// Adds the gradient of this tensor to every leaf it came from. `gradient` defaults to 1.
  void backward(const Tensor& gradient = {}, bool retain_graph = false) const;

  /// For the library's own code.
  TensorImpl& impl() const;
  const std::shared_ptr<TensorImpl>& shared_impl() const { return impl_; }

 private:
  void require_dtype(DType expected) const;
  Scalar only_element() const;
  Tensor flat_copy(DType dtype) const;

  std::shared_ptr<TensorImpl> impl_;
};

/// Uninitialized tensors. `empty_like` keeps the memory order of `x`.
Tensor empty(const Shape& shape, DType dtype = float32,
             MemoryFormat format = MemoryFormat::contiguous);
Tensor empty_like(const Tensor& x, std::optional<DType> dtype = {});
/// With the axes laid out in `order`, slowest first.
Tensor empty_in_order(const Shape& shape, const Shape& order, DType dtype);

/// Adopts memory without copying it. `owner` lives as long as any tensor uses the memory.
Tensor from_blob(void* data, const Shape& shape, DType dtype, std::optional<Shape> strides = {},
                 std::shared_ptr<void> owner = nullptr);

}  // namespace stepgrad
