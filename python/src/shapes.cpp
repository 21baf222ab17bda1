// Ops that only move elements: views, copies, joining and splitting.
#include <stepgrad/core.hpp>

#include "bindings.hpp"

namespace stepgrad::python {
namespace {

using Reshaping = Tensor (*)(const Tensor&, const Shape&);

Tensor reshape(const Tensor& x, const Shape& shape) { return x.reshape(shape); }
Tensor expand(const Tensor& x, const Shape& shape) { return x.expand(shape); }

Tensor repeat(const Tensor& x, const Shape& counts) {
  STEPGRAD_CHECK(counts.size() >= x.dim(), ValueError,
                 "repeat: got counts {} for shape {}, expected one for each axis",
                 to_string(counts), to_string(x.shape()));
  Tensor result = x;
  while (result.dim() < counts.size()) result = result.unsqueeze(0);
  for (int axis = 0; axis < counts.size(); ++axis) {
    if (counts[axis] == 1) continue;
    STEPGRAD_CHECK(counts[axis] >= 0, ValueError, "repeat: got counts {}, expected none below 0",
                   to_string(counts));
    Shape copies = result.shape();
    copies.insert(axis, counts[axis]);
    result = result.unsqueeze(axis).expand(copies).flatten(axis, axis + 1);
  }
  return result.clone();
}

Tensor unflatten(const Tensor& x, int64_t dim, const Shape& sizes) {
  const int axis = wrap_axis("unflatten", dim, x.dim());
  Shape shape = x.shape();
  shape.erase(axis);
  for (int i = 0; i < sizes.size(); ++i) shape.insert(axis + i, sizes[i]);
  return x.reshape(shape);
}

/// The sizes come one by one, or as a sequence.
void def_reshaping(Ops& ops, const char* name, Reshaping function, const char* doc) {
  ops.def(
      name,
      [function](const Tensor& x, const nb::args& sizes) { return function(x, shape_from(sizes)); },
      "sizes"_a, doc);
}

void def_reshaping_as(Ops& ops, const char* name, Reshaping function) {
  ops.tensor.def(
      name, [function](const Tensor& x, const Tensor& other) { return function(x, other.shape()); },
      "other"_a, "The same, to the shape of `other`.");
}

void bind_views(Ops& ops) {
  def_reshaping(ops, "reshape", reshape, "The elements in another shape; a view if it can be.");
  def_reshaping(ops, "view", view_or_copy,
                "As `reshape`. If it must copy, a write to either tensor raises.");
  def_reshaping(ops, "expand", expand, "A view in which axes of size 1 have grown.");
  def_reshaping(ops, "repeat", repeat, "Copies of the tensor, this many along each axis.");
  def_reshaping(
      ops, "permute", [](const Tensor& x, const Shape& dims) { return x.permute(dims); },
      "A view with the axes in this order.");
  def_reshaping_as(ops, "reshape_as", reshape);
  def_reshaping_as(ops, "view_as", view_or_copy);
  def_reshaping_as(ops, "expand_as", expand);
  ops.def("flatten", &Tensor::flatten, "start_dim"_a = 0, "end_dim"_a = -1, "Joins these axes.");
  ops.def("unflatten", unflatten, "dim"_a, "sizes"_a, "Splits an axis into several.");
  ops.def(
      "squeeze",
      [](const Tensor& x, std::optional<int64_t> dim) {
        return dim ? x.squeeze(*dim) : x.squeeze();
      },
      "dim"_a = nb::none(), "Drops this axis, or all axes, of size 1.");
  ops.def("unsqueeze", &Tensor::unsqueeze, "dim"_a, "Inserts an axis of size 1.");
  ops.def("transpose", &Tensor::transpose, "dim0"_a, "dim1"_a, "A view with two axes exchanged.");
  ops.def("t", &Tensor::t, "The transpose of a matrix.");
  ops.def("narrow", &Tensor::narrow, "dim"_a, "start"_a, "length"_a, "A view of part of an axis.");
  ops.def("select", &Tensor::select, "dim"_a, "index"_a, "A view of one position on an axis.");
  ops.tensor.def_prop_ro("T", &Tensor::t).def_prop_ro("mT", [](const Tensor& x) {
    return x.transpose(-2, -1);
  });
}

void bind_pieces(Ops& ops) {
  for (const char* name : {"cat", "concat"})
    ops.module.def(name, cat, "tensors"_a, "dim"_a = 0, unlocked, "Joins along an existing axis.");
  ops.module.def("stack", stack, "tensors"_a, "dim"_a = 0, unlocked, "Joins along a new axis.");
  ops.def("split", split, "split_size"_a, "dim"_a = 0, "Views of this size along an axis.");
  ops.def("split", split_with_sizes, "split_size"_a, "dim"_a = 0, "Views of these sizes.");
  ops.def("chunk", chunk, "chunks"_a, "dim"_a = 0, "At most this many views of equal size.");
  ops.def(
      "unbind",
      [](const Tensor& x, int64_t dim) {
        std::vector<Tensor> slices(x.size(dim));
        for (int64_t i = 0; i < x.size(dim); ++i) slices[i] = x.select(dim, i);
        return slices;
      },
      "dim"_a = 0, "A view of each position on an axis.");
}

}  // namespace

void bind_shapes(Ops& ops) {
  bind_views(ops);
  bind_pieces(ops);
  ops.def("clone", &Tensor::clone, unlocked, "A copy, through which gradients flow.");
  ops.def("flip", flip, "dims"_a, unlocked, "Reverses these axes.");
  ops.def("roll", roll, "shifts"_a, "dims"_a = nb::none(), unlocked, "Shifts round these axes.");
  ops.def("tril", tril, "diagonal"_a = 0, unlocked, "With zeros above a diagonal.");
  ops.def("triu", triu, "diagonal"_a = 0, unlocked, "With zeros below a diagonal.");
  ops.tensor.def("contiguous", &Tensor::contiguous, "memory_format"_a = MemoryFormat::contiguous,
                 unlocked, "This tensor, or a copy, with its elements in that order.");
}

}  // namespace stepgrad::python
