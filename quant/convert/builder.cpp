#include <stepgrad/quant/convert/builder.hpp>

namespace stepgrad::quant {

using integer::Value;

int Builder::add_value(const Value& value) {
  program.values.push_back(value);
  return static_cast<int>(program.values.size()) - 1;
}

int Builder::add(integer::Operation operation, std::vector<int> inputs, Value grid,
                 const Shape& shape, const Shape& order) {
  grid.shape = shape;
  grid.order = order;
  program.layers.push_back({name, std::move(operation), std::move(inputs), add_value(grid)});
  return program.layers.back().output;
}

int Builder::arrange(int value, const Shape& shape, const Shape& order) {
  const Value from = (*this)[value];
  if (from.shape.size() < shape.size()) {
    Shape lifted = from.shape;
    while (lifted.size() < shape.size()) lifted.insert(0, 1);
    return arrange(reshape(value, lifted), shape, order);
  }
  if (from.shape == shape &&
      same_layout(shape, dense_strides(shape, from.order), dense_strides(shape, order)))
    return value;
  return add(integer::Expand{}, {value}, from, shape, order);
}

int Builder::arrange(int value, MemoryFormat format) {
  const Shape shape = (*this)[value].shape;
  return arrange(value, shape, memory_order(shape.size(), format));
}

int Builder::reshape(int value, const Shape& shape) {
  if ((*this)[value].shape == shape) return value;
  const int row_major = arrange(value, MemoryFormat::contiguous);
  return add(integer::Reshape{}, {row_major}, (*this)[value], shape,
             memory_order(shape.size(), MemoryFormat::contiguous));
}

}  // namespace stepgrad::quant
