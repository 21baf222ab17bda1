#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace stepgrad {

inline constexpr int max_rank = 8;

/// One integer for each axis, held without allocating: sizes, strides or a list of axes.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> values) : Shape(values.begin(), values.end()) {}
  template <class Iterator>
  requires requires(Iterator it) { *it; }
  Shape(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }
  /// `size` entries of `value`.
  static Shape filled(int size, int64_t value);
  /// The axes from `first` up to, and not including, `last`.
  static Shape range(int first, int last);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t operator[](int64_t i) const { return values_[i]; }
  int64_t& operator[](int64_t i) { return values_[i]; }
  int64_t back() const { return values_[size_ - 1]; }
  int64_t& back() { return values_[size_ - 1]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return values_.data() + size_; }

  void push_back(int64_t value) { insert(size_, value); }
  void insert(int position, int64_t value);
  void erase(int position);
  /// The entries from `first` up to, and not including, `last`.
  Shape slice(int first, int last) const { return {begin() + first, begin() + last}; }
  /// The product of the entries.
  int64_t numel() const {
    int64_t product = 1;
    for (const int64_t value : *this) product *= value;
    return product;
  }
  /// The elements in one example of a batch: the product of all entries but the first.
  int64_t example_size() const { return slice(1, size_).numel(); }

  bool operator==(const Shape& other) const = default;

 private:
  std::array<int64_t, max_rank> values_{};  // Unused entries stay 0, for operator==.
  int size_ = 0;
};

/// The axes to reduce: `1`, `{0, -1}`, or `{}` for all of them.
struct Dims : Shape {
  using Shape::Shape;
  Dims(const Shape& dims) : Shape(dims) {}
  Dims(int64_t dim) : Shape{dim} {}
};

/// "[2, 3]".
std::string to_string(const Shape& shape);

/// Turns an axis that may count from the end into one in [0, rank). `op` is named in the error.
int wrap_axis(std::string_view op, int64_t axis, int rank);

/// The shape that both broadcast to.
Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

/// How the elements of a tensor lie in memory. With `channels_last`, axis 1 varies fastest.
enum class MemoryFormat { contiguous, channels_last };

/// A memory order lists the axes from the slowest to the fastest.
Shape memory_order(int rank, MemoryFormat format);
/// The order that existing strides have.
Shape memory_order(const Shape& shape, const Shape& strides);
/// Strides that lay `shape` out in `order` without gaps. Throws if no tensor can have that shape.
Shape dense_strides(const Shape& shape, const Shape& order);
Shape dense_strides(const Shape& shape, MemoryFormat format);
/// Whether two sets of strides address `shape` alike. Those of axes of size 1 do not matter.
bool same_layout(const Shape& shape, const Shape& a, const Shape& b);

}  // namespace stepgrad
