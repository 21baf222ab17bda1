// Ops along an axis: reductions, sorting and matrix products.
#include <cmath>
#include <stepgrad/core.hpp>

#include "arrays.hpp"
#include "bindings.hpp"

namespace stepgrad::python {

STEPGRAD_CONVERSION(ValuesAndIndices, "", "stepgrad._typing.ValuesAndIndices");

namespace {

using Reduction = Tensor (*)(const Tensor&, const Dims&, bool);
using Spread = Tensor (*)(const Tensor&, const Dims&, const VarianceOptions&);

void def_reduction(Ops& ops, const char* name, Reduction reduce, const char* doc) {
  ops.def(name, reduce, "dim"_a = nb::none(), "keepdim"_a = false, unlocked, doc);
  ops.def(name, reduce, nb::kw_only(), "axis"_a, "keepdims"_a = false, unlocked,
          "The same under NumPy's names.");
}

void def_spread(Ops& ops, const char* name, Spread spread, const char* doc) {
  ops.def(
      name,
      [spread](const Tensor& x, const Dims& dims, bool unbiased, bool keepdim, double correction) {
        return spread(x, dims, {unbiased ? correction : 0, keepdim});
      },
      "dim"_a = nb::none(), "unbiased"_a = true, "keepdim"_a = false, nb::kw_only(),
      "correction"_a = 1, unlocked, doc);
}

void def_extreme(Ops& ops, const char* name, Tensor (*of_all)(const Tensor&),
                 ValuesAndIndices (*along)(const Tensor&, int64_t, bool),
                 Tensor (*of_two)(const Operand&, const Operand&)) {
  ops.def(name, of_all, unlocked, "Of all the elements.");
  ops.def(
      name, [of_two](const Tensor& a, const Tensor& b) { return of_two(a, b); }, "other"_a,
      unlocked, "Of each pair.");
  ops.def(name, along, "dim"_a, "keepdim"_a = false, unlocked, "Along an axis, with the indices.");
}

Tensor quantile(const Tensor& x, double q, std::optional<int64_t> dim, bool keepdim) {
  STEPGRAD_CHECK(q >= 0 && q <= 1 && x.numel() > 0, ValueError,
                 "quantile: got q = {} and shape {}, expected 0 to 1 and some elements", q,
                 to_string(x.shape()));
  const int64_t axis = dim.value_or(0);
  const Tensor sorted = sort(dim ? x : x.flatten(), axis).values;
  const double position = q * static_cast<double>(sorted.size(axis) - 1);
  const auto at = [&](double i) { return sorted.narrow(axis, static_cast<int64_t>(i), 1); };
  const Tensor below = at(position);
  const Tensor result =
      below + (at(std::ceil(position)) - below) * (position - std::floor(position));
  if (!keepdim) return result.squeeze(axis);
  return dim ? result : result.reshape(Shape::filled(x.dim(), 1));
}

void bind_sorting(Ops& ops) {
  ops.def("quantile", quantile, "q"_a, "dim"_a = nb::none(), "keepdim"_a = false, unlocked,
          "The value below which the share `q` lies, interpolated linearly.");
  ops.def("argmax", argmax, "dim"_a = nb::none(), "keepdim"_a = false, unlocked,
          "The index of the first largest element.");
  ops.def("argmin", argmin, "dim"_a = nb::none(), "keepdim"_a = false, unlocked,
          "The index of the first smallest element.");
  def_extreme(ops, "max", max, max, maximum);
  def_extreme(ops, "min", min, min, minimum);
  ops.def("argsort", argsort, "dim"_a = -1, "descending"_a = false, unlocked,
          "The indices that sort an axis, stably.");
  ops.def("sort", sort, "dim"_a = -1, "descending"_a = false, unlocked,
          "Sorts along an axis, stably.");
  ops.def(
      "topk",
      [](const Tensor& x, int64_t k, int64_t dim, bool largest, bool /*sorted*/) {
        return topk(x, k, dim, largest);
      },
      "k"_a, "dim"_a = -1, "largest"_a = true, "sorted"_a = true, unlocked,
      "The `k` largest or smallest, the most extreme first.");
  ops.def(
      "unique", [](const Tensor& x) { return copy_of(numpy().attr("unique")(read_only_array(x))); },
      "The distinct values in order, without a gradient.");
}

}  // namespace

nb::object Conversion<ValuesAndIndices>::to(const ValuesAndIndices& value) {
  return nb::module_::import_("stepgrad._typing")
      .attr("ValuesAndIndices")(Tensor(value.values), Tensor(value.indices));
}

void bind_reductions(Ops& ops) {
  def_reduction(ops, "sum", sum, "The sum over these axes, or over all.");
  def_reduction(ops, "mean", mean, "The mean over these axes, or over all.");
  def_reduction(ops, "prod", prod, "The product over these axes, or over all.");
  def_reduction(ops, "amax", amax, "The largest elements, without their indices.");
  def_reduction(ops, "amin", amin, "The smallest elements, without their indices.");
  def_reduction(ops, "any", any, "Whether any element is not 0.");
  def_reduction(ops, "all", all, "Whether no element is 0.");
  def_reduction(ops, "logsumexp", logsumexp, "log(sum(exp(input))), without overflow.");
  def_spread(ops, "var", var, "The variance.");
  def_spread(ops, "std", stddev, "The standard deviation.");
  ops.def("norm", norm, "p"_a = 2, "dim"_a = nb::none(), "keepdim"_a = false, unlocked,
          "The vector p-norm.");
  ops.def("cumsum", cumsum, "dim"_a, unlocked, "Running sums along an axis.");
  ops.def("softmax", softmax, "dim"_a, unlocked, "exp(input), scaled to sum to 1 along an axis.");
  ops.def("log_softmax", log_softmax, "dim"_a, unlocked, "The logarithm of `softmax`.");
  bind_sorting(ops);

  for (const char* name : {"matmul", "mm", "bmm"})
    ops.def(name, matmul, "other"_a, unlocked, "The matrix product over the last two axes.");
  ops.tensor
      .def(
          "__matmul__", [](const Tensor& a, const Data& b) { return matmul(a, b); },
          nb::is_operator(), unlocked)
      .def(
          "__rmatmul__", [](const Tensor& b, const Data& a) { return matmul(a, b); },
          nb::is_operator(), unlocked);
}

}  // namespace stepgrad::python
