// Operators, and the functions of each element.
#include <stepgrad/core.hpp>
#include <stepgrad/core/ops/in_place.hpp>

#include "bindings.hpp"

namespace stepgrad::python {
namespace {

using Unary = Tensor (*)(const Tensor&);
using Binary = Tensor (*)(const Operand&, const Operand&);
using Update = const Tensor& (*)(const Tensor&, const Operand&);

/// Defines the method `name_`, which applies `function` to the tensor in place.
template <class First, class... Arguments, class... Extra>
void def_in_place(Ops& ops, const std::string& name, Tensor (*function)(First, Arguments...),
                  const Extra&... extra) {
  ops.tensor.def(
      name.c_str(),
      [name, function](Self self, Arguments... arguments) {
        const Destination destination(self);
        apply_in_place(name.c_str(), destination.tensor,
                       [&](const Tensor& x) { return function(x, arguments...); });
        return self;
      },
      extra..., "The same in place. It returns this tensor.");
}

/// As a function, a method, and a method in place.
template <class Function, class... Extra>
void def_all(Ops& ops, const char* name, Function* function, const char* doc,
             const Extra&... extra) {
  ops.def(name, function, extra..., unlocked, doc);
  def_in_place(ops, std::string(name) + "_", function, extra...);
}

void def_unary(Ops& ops, const char* name, Unary function, const char* doc) {
  def_all(ops, name, function, doc);
}

void def_binary(Ops& ops, const char* name, Binary function, const char* doc) {
  ops.def(name, function, "other"_a, unlocked, doc);
}

/// Python reflects comparisons by itself.
void def_operator(Ops& ops, const std::string& name, Binary function, bool reflected = true) {
  ops.tensor.def(("__" + name + "__").c_str(), function, nb::is_operator(), unlocked);
  if (!reflected) return;
  ops.tensor.def(("__r" + name + "__").c_str(),
                 [function](const Tensor& b, const Operand& a) { return function(a, b); },
                 nb::is_operator(), unlocked);
}

Operand scaled(const Operand& x, Scalar alpha) { return alpha.to<double>() == 1 ? x : x * alpha; }

/// `+=` and `add_`, and their kin.
void def_update(Ops& ops, const std::string& symbol, const std::string& name, Update update) {
  const auto apply = [update](Self self, const Operand& other, Scalar alpha) {
    const Destination destination(self);
    update(destination.tensor, scaled(other, alpha));
    return self;
  };
  ops.tensor
      .def(("__i" + symbol + "__").c_str(),
           [apply](Self self, const Operand& other) { return apply(std::move(self), other, 1); },
           nb::is_operator())
      .def((name + "_").c_str(), apply, "other"_a, nb::kw_only(), "alpha"_a = 1,
           "The same in place, with `alpha * other`. It returns this tensor.");
}

/// Integers are divided in float64.
void check_exact_quotient(const Tensor& x, const Tensor& y) {
  const Unobserved unobserved;
  STEPGRAD_CHECK(all(y != 0).item<bool>(), ValueError, "got an integer division by zero");
  STEPGRAD_CHECK(all(abs(x.to(float64)) < 0x1p53).item<bool>(), ValueError,
                 "integer division takes numbers below 2**53; use NumPy for larger ones");
}

Tensor rounded_quotient(const Operand& a, const Operand& b, Unary round_quotient) {
  const Tensor x = a.beside(b), y = b.beside(a);
  if (is_floating_point(x.dtype()) || is_floating_point(y.dtype())) return round_quotient(a / b);
  check_exact_quotient(x, y);
  return round_quotient(x.to(float64) / y).to(promote_types(x.dtype(), y.dtype()));
}

Tensor floor_divide(const Operand& a, const Operand& b) { return rounded_quotient(a, b, floor); }

Tensor remainder_of(const Operand& a, const Operand& b) {
  return a - b * floor_divide(a, b).detach();
}

Tensor divide(const Operand& a, const Operand& b, const std::optional<std::string>& mode) {
  if (!mode) return a / b;
  return rounded_quotient(
      a, b, choose<Unary>("rounding_mode", *mode, {{"floor", floor}, {"trunc", trunc}}));
}

template <Binary logical>
Tensor on_bools(const Operand& a, const Operand& b) {
  STEPGRAD_CHECK(a.beside(b).dtype() == bool_ && b.beside(a).dtype() == bool_, TypeError,
                 "&, |, ^ and ~ take only bool tensors; compare first");
  return logical(a, b);
}

Tensor bounded(const Tensor& x, const std::optional<Operand>& min,
               const std::optional<Operand>& max) {
  const auto is_number = [](const auto& bound) { return !bound || bound->number(); };
  if (is_number(min) && is_number(max))
    return clamp(x, min ? min->number() : std::nullopt, max ? max->number() : std::nullopt);
  return clamp(x, min ? min->beside(x) : Tensor(), max ? max->beside(x) : Tensor());
}

void bind_arithmetic(Ops& ops) {
  def_operator(ops, "add", operator+);
  def_operator(ops, "sub", operator-);
  def_operator(ops, "mul", operator*);
  def_operator(ops, "truediv", operator/);
  def_operator(ops, "floordiv", floor_divide);
  def_operator(ops, "mod", remainder_of);
  def_operator(ops, "pow", pow);
  def_update(ops, "add", "add", operator+=);
  def_update(ops, "sub", "sub", operator-=);
  def_update(ops, "mul", "mul", operator*=);
  def_update(ops, "truediv", "div", operator/=);
  const Unary negate = operator-;
  ops.tensor.def("__neg__", negate, unlocked)
      .def("__abs__", static_cast<Unary>(abs), unlocked)
      .def("__pos__", [](Self self) { return self; });
  def_unary(ops, "neg", negate, "-input.");

  ops.def(
      "add", +[](const Operand& a, const Operand& b, Scalar alpha) { return a + scaled(b, alpha); },
      "other"_a, nb::kw_only(), "alpha"_a = 1, unlocked, "input + alpha * other.");
  ops.def(
      "sub", +[](const Operand& a, const Operand& b, Scalar alpha) { return a - scaled(b, alpha); },
      "other"_a, nb::kw_only(), "alpha"_a = 1, unlocked, "input - alpha * other.");
  def_binary(ops, "mul", operator*, "input * other.");
  ops.def("div", divide, "other"_a, nb::kw_only(), "rounding_mode"_a = nb::none(), unlocked,
          "input / other, which may be rounded by 'floor' or 'trunc'.");
  def_binary(ops, "floor_divide", floor_divide, "input // other.");
  def_binary(ops, "remainder", remainder_of, "input % other, with the sign of `other`.");
  def_all(ops, "pow", static_cast<Binary>(pow), "input ** exponent.", "exponent"_a);
  def_binary(ops, "maximum", maximum, "The larger of each pair. NaN wins.");
  def_binary(ops, "minimum", minimum, "The smaller of each pair. NaN wins.");
  for (const char* name : {"clamp", "clip"}) {
    def_all(ops, name, bounded, "Each element, moved within bounds that are numbers or tensors.",
            "min"_a = nb::none(), "max"_a = nb::none());
  }
  def_all(
      ops, "clamp_min", +[](const Tensor& x, const Operand& min) { return bounded(x, min, {}); },
      "Each element, or `min` if that is larger.", "min"_a);
  def_all(
      ops, "clamp_max", +[](const Tensor& x, const Operand& max) { return bounded(x, {}, max); },
      "Each element, or `max` if that is smaller.", "max"_a);
  def_all(
      ops, "lerp",
      +[](const Tensor& x, const Tensor& end, const Operand& t) { return x + t * (end - x); },
      "input + weight * (end - input).", "end"_a, "weight"_a);
}

void bind_comparisons(Ops& ops) {
  const std::pair<const char*, Binary> comparisons[] = {
      {"eq", operator== },
       {"ne", operator!= },
        {"lt", operator<}, {"le", operator<= }, {"gt", operator> }, {"ge", operator>= } };
  for (const auto& [name, compare] : comparisons) {
    def_operator(ops, name, compare, false);
    def_binary(ops, name, compare, "Compares each pair of elements.");
  }
  def_operator(ops, "and", on_bools<logical_and>);
  def_operator(ops, "or", on_bools<logical_or>);
  def_operator(ops, "xor", on_bools<logical_xor>);
  ops.tensor.def("__invert__", [](const Tensor& x) { return on_bools<logical_xor>(x, true); });
  def_binary(ops, "logical_and", logical_and, "Where both are not 0.");
  def_binary(ops, "logical_or", logical_or, "Where either is not 0.");
  def_binary(ops, "logical_xor", logical_xor, "Where exactly one is not 0.");
  def_unary(ops, "logical_not", logical_not, "Where the element is 0.");
  ops.def("isnan", static_cast<Unary>(isnan), unlocked, "Where the element is NaN.");
  ops.def("isfinite", static_cast<Unary>(isfinite), unlocked, "Where it is not NaN or infinite.");
  ops.def(
      "isinf", +[](const Tensor& x) { return logical_not(logical_or(isfinite(x), isnan(x))); },
      unlocked, "Where the element is infinite.");
  ops.def("equal", equal, "other"_a, "Whether shapes and values are the same.");
  ops.def("allclose", allclose, "other"_a, "rtol"_a = 1e-5, "atol"_a = 1e-8, "equal_nan"_a = false,
          "Whether |input - other| <= atol + rtol |other| everywhere.");
  ops.module.def("where", where, "condition"_a, "input"_a, "other"_a, unlocked,
                 "`input` where the bool tensor `condition` is true, and `other` elsewhere.");
  def_all(ops, "masked_fill", masked_fill, "With `value` where the bool tensor `mask` is true.",
          "mask"_a, "value"_a);
}

void bind_functions(Ops& ops) {
  def_unary(ops, "abs", abs, "The magnitude of each element.");
  def_unary(ops, "sign", sign, "-1, 0 or 1 for each element.");
  def_unary(ops, "square", square, "The square of each element.");
  def_unary(ops, "floor", floor, "Each element, rounded down.");
  def_unary(ops, "ceil", ceil, "Each element, rounded up.");
  def_unary(ops, "round", round, "The nearest whole numbers. Ties go to the even one.");
  def_unary(ops, "trunc", trunc, "Each element, rounded towards 0.");
  def_unary(ops, "sqrt", sqrt, "The square root of each element.");
  def_unary(ops, "rsqrt", rsqrt, "1 / sqrt(input).");
  def_unary(ops, "reciprocal", reciprocal, "1 / input.");
  def_unary(ops, "exp", exp, "e to the power of each element.");
  def_unary(ops, "log", log, "The natural logarithm of each element.");
  def_unary(ops, "log1p", log1p, "log(1 + input), accurate near 0.");
  def_unary(ops, "log2", log2, "The logarithm of each element to base 2.");
  def_unary(ops, "sin", sin, "The sine of each element.");
  def_unary(ops, "cos", cos, "The cosine of each element.");
  def_unary(ops, "erf", erf, "The error function of each element.");
  def_unary(ops, "tanh", tanh, "The hyperbolic tangent of each element.");
  def_unary(ops, "sigmoid", sigmoid, "1 / (1 + exp(-input)).");
  def_unary(ops, "relu", relu, "Each element, or 0 if it is negative.");
  ops.module.def("straight_through", straight_through, "input"_a, "value"_a,
                 "Exactly the elements of `value`, with the gradient passed unchanged to `input`.");
}

}  // namespace

void bind_elementwise(Ops& ops) {
  bind_arithmetic(ops);
  bind_comparisons(ops);
  bind_functions(ops);
}

}  // namespace stepgrad::python
