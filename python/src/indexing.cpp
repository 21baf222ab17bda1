// `x[index]` and `x[index] = value`, by NumPy's rules, out of the library's views and lookups.
#include <algorithm>
#include <stepgrad/core.hpp>
#include <stepgrad/core/ops/in_place.hpp>

#include "arrays.hpp"
#include "bindings.hpp"

namespace stepgrad::python {
namespace {

/// The coordinates of the elements that are not 0, as one tensor for each axis.
std::vector<Tensor> coordinates_of(const Tensor& mask) {
  std::vector<Tensor> coordinates;
  for (const nb::handle axis : read_only_array(mask).attr("nonzero")())
    coordinates.push_back(copy_of(axis));
  return coordinates;
}

/// `index` with none below 0, each checked against an axis of this size.
Tensor from_front(const Tensor& index, int64_t size) {
  STEPGRAD_CHECK(is_integer(index.dtype()), IndexError, "index: got {}, expected integers or bools",
                 to_string(index.dtype()));
  if (index.numel() == 0) return index.to(int64);
  const auto [low, high] = [&] {
    const Unobserved unobserved;
    return std::pair(min(index).item<int64_t>(), max(index).item<int64_t>());
  }();
  STEPGRAD_CHECK(low >= -size && high < size, IndexError,
                 "index: {} is out of range for an axis of size {}", high < size ? low : high,
                 size);
  const Tensor wide = index.to(int64);
  return low < 0 ? where(wide < 0, wide + size, wide) : wide;
}

/// What an index picks: a view, and in it some axes that are looked up by tensors.
class Selection {
 public:
  Selection(Tensor x, const std::vector<nb::object>& entries) : view_(std::move(x)) {
    int64_t unused = view_.dim();
    for (const nb::handle entry : entries) unused -= axes_taken_by(entry);
    STEPGRAD_CHECK(unused >= 0, IndexError, "index: got too many indices for shape {}",
                   to_string(view_.shape()));
    for (const nb::handle entry : entries) {
      if (entry.is(nb::ellipsis())) {
        axis_ += std::exchange(unused, 0);
      } else {
        take(entry);
      }
    }
  }

  bool is_view() const { return indices_.empty(); }

  Tensor values() const {
    if (is_view()) return view_;
    Tensor positions = indices_[0];
    for (size_t i = 1; i < indices_.size(); ++i)
      positions = positions * view_.size(axes_[static_cast<int>(i)]) + indices_[i];
    // The looked-up axes are joined where they are, or in front if others lie between them.
    const int count = axes_.size();
    const bool adjacent = axes_.back() - axes_[0] == count - 1;
    Shape order = axes_;
    for (int axis = 0; axis < view_.dim(); ++axis) {
      if (std::find(axes_.begin(), axes_.end(), axis) == axes_.end()) order.push_back(axis);
    }
    const int first = adjacent ? static_cast<int>(axes_[0]) : 0;
    const Tensor joined =
        (adjacent ? view_ : view_.permute(order)).flatten(first, first + count - 1);
    Shape shape = joined.shape();
    shape.erase(first);
    for (int i = 0; i < positions.dim(); ++i) shape.insert(first + i, positions.size(i));
    return index_select(joined, first, positions.flatten()).reshape(shape);
  }

 private:
  static int64_t axes_taken_by(nb::handle entry) {
    if (entry.is_none() || entry.is(nb::ellipsis())) return 0;
    if (!nb::isinstance<Tensor>(entry)) return 1;
    const auto& index = nb::cast<const Tensor&>(entry);
    return index.dtype() == bool_ ? index.dim() : 1;
  }

  void take(nb::handle entry) {
    if (entry.is_none()) {
      view_ = view_.unsqueeze(axis_++);
    } else if (nb::isinstance<nb::slice>(entry)) {
      Py_ssize_t start = 0, stop = 0, step = 0;
      if (PySlice_Unpack(entry.ptr(), &start, &stop, &step) != 0) throw nb::python_error();
      const bool whole = start == 0 && stop == PY_SSIZE_T_MAX && step == 1;
      if (!whole) view_ = view_.slice(axis_, {start, stop, step});
      ++axis_;
    } else if (!nb::isinstance<Tensor>(entry)) {
      const Py_ssize_t position = PyNumber_AsSsize_t(entry.ptr(), PyExc_IndexError);
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      view_ = view_.select(axis_, position);
    } else if (const auto& index = nb::cast<const Tensor&>(entry); index.dtype() == bool_) {
      take_mask(index);
    } else {
      look_up(index);
    }
  }

  void take_mask(const Tensor& mask) {
    if (mask.dim() == 0) {
      view_ = view_.unsqueeze(axis_);
      return take_mask(mask.unsqueeze(0));
    }
    const auto first = static_cast<int>(axis_);
    STEPGRAD_CHECK(mask.shape() == view_.shape().slice(first, first + mask.dim()), IndexError,
                   "index: a mask of shape {} does not fit shape {} at axis {}",
                   to_string(mask.shape()), to_string(view_.shape()), axis_);
    for (const Tensor& index : coordinates_of(mask)) look_up(index);
  }

  void look_up(const Tensor& index) {
    indices_.push_back(from_front(index, view_.size(axis_)));
    axes_.push_back(axis_++);
  }

  Tensor view_;
  int64_t axis_ = 0;  ///< The next one to be indexed.
  Shape axes_;
  std::vector<Tensor> indices_;
};

/// The parts of an index, with lists, arrays and bools as tensors.
std::vector<nb::object> entries_of(nb::handle index) {
  std::vector<nb::object> entries;
  const auto parts =
      nb::isinstance<nb::tuple>(index) ? nb::borrow<nb::tuple>(index) : nb::make_tuple(index);
  for (const nb::handle entry : parts) {
    const bool is_data = !nb::isinstance<Tensor>(entry) && !nb::isinstance<nb::str>(entry) &&
                         (PySequence_Check(entry.ptr()) != 0 || PyBool_Check(entry.ptr()));
    if (!is_data) {
      entries.push_back(nb::borrow(entry));
      continue;
    }
    const Tensor data = copy_of(entry);
    entries.push_back(nb::cast(data.numel() == 0 && data.dtype() != bool_ ? data.to(int64) : data));
  }
  return entries;
}

/// For each element of a tensor, the element of the value that is assigned to it, or -1.
Tensor origins_of(const Shape& shape, const std::vector<nb::object>& entries, const Shape& value) {
  const Unobserved unobserved;
  const Tensor picked = Selection(arange(shape.numel()).reshape(shape), entries).values();
  const auto targets = picked.to_vector<int64_t>();
  const auto sources =
      arange(value.numel()).reshape(value).expand(picked.shape()).to_vector<int64_t>();
  Tensor origins = full({shape.numel()}, -1);
  auto* origin = origins.mutable_data<int64_t>();
  for (size_t i = 0; i < targets.size(); ++i) origin[targets[i]] = sources[i];
  return origins;
}

void write(const char* op, const Tensor& x, const Operand& value) {
  const Tensor source = value.beside(x).to(x.dtype());
  if (!is_grad_enabled() || !(x.requires_grad() || source.requires_grad())) {
    x.copy_(source);
  } else {
    apply_in_place(op, x, [&](const Tensor& old) { return source.expand(old.shape()).clone(); });
  }
}

void set_item(nb::handle self, nb::handle index, nb::handle given) {
  const Destination destination(self);
  const Tensor& x = destination.tensor;
  const std::vector<nb::object> entries = entries_of(index);
  const auto operand = Conversion<Operand>::from(given);
  const Tensor value = (operand ? operand->beside(x) : copy_of(given, x.dtype())).to(x.dtype());

  if (nb::isinstance<Tensor>(index) && value.dim() == 0) {
    const auto& mask = nb::cast<const Tensor&>(index);
    if (mask.dtype() == bool_ && mask.shape() == x.shape())
      return apply_in_place("assignment", x,
                            [&](const Tensor& old) { return where(mask, value, old); });
  }
  if (!is_grad_enabled() || !(x.requires_grad() || value.requires_grad())) {
    const Selection selection(x, entries);
    if (selection.is_view()) return write("assignment", selection.values(), value);
  }
  for (const nb::handle entry : entries) {
    if (nb::isinstance<Tensor>(entry))
      InterceptorScope::report_escape("assigning at it", nb::cast<const Tensor&>(entry));
  }
  const Tensor origins = origins_of(x.shape(), entries, value.shape());
  if (value.numel() == 0) return;
  apply_in_place("assignment", x, [&](const Tensor& old) {
    const Tensor spread = index_select(value.flatten(), 0, clamp(origins, 0)).reshape(x.shape());
    return where((origins >= 0).reshape(x.shape()), spread, old);
  });
}

}  // namespace

void bind_indexing(Ops& ops) {
  ops.def("gather", gather, "dim"_a, "index"_a, unlocked,
          "For dim 1: result[i][j][k] = input[i][index[i][j][k]][k].");
  ops.def("index_select", index_select, "dim"_a, "index"_a, unlocked,
          "The slices along an axis that a vector of indices names.");
  ops.def(
      "nonzero", [](const Tensor& x) { return stack(coordinates_of(x), 1); },
      "A row of coordinates for each element that is not 0.");
  const auto overwrite = [](Self self, const Operand& value) {
    write("copy_", Destination(self).tensor, value);
    return self;
  };
  ops.tensor
      .def(
          "__getitem__",
          [](const Tensor& x, nb::handle index) {
            return Selection(x, entries_of(index)).values();
          },
          "index"_a.none())
      .def("__setitem__", set_item, "index"_a.none(), "value"_a)
      .def("__iter__",
           [](nb::handle self) {
             nb::len(self);  // Throws if there are no axes.
             return nb::steal<nb::typed<nb::iterator, Tensor>>(PySeqIter_New(self.ptr()));
           })
      .def("copy_", overwrite, "src"_a, "Overwrites the tensor, and returns it.")
      .def("fill_", overwrite, "value"_a, "Sets every element, and returns the tensor.")
      .def(
          "zero_", [overwrite](Self self) { return overwrite(std::move(self), false); },
          "Sets every element to 0, and returns the tensor.");
}

}  // namespace stepgrad::python
