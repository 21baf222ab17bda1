// New tensors, random ones among them.
#include <stepgrad/core/autograd/interceptor.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/random.hpp>

#include "arrays.hpp"
#include "bindings.hpp"

namespace stepgrad::python {
namespace {

using Dtype = std::optional<DType>;

Generator& or_default(Generator* generator) {
  return generator != nullptr ? *generator : default_generator();
}

/// Defines a function or method that also takes PyTorch's `dtype`, `device` and `requires_grad`.
/// `make` gets the dtype, and then the arguments that `extra` names.
template <class Scope, class... Arguments, class... Extra>
void def_factory(Scope& scope, const char* name, Tensor (*make)(Dtype, Arguments...),
                 const Extra&... extra) {
  scope.def(
      name,
      [make](Arguments... arguments, Dtype dtype, nb::handle device, bool requires_grad) {
        check_device(device);
        return Tensor(make(dtype, arguments...).requires_grad_(requires_grad));
      },
      extra..., "dtype"_a = nb::none(), "device"_a = nb::none(), "requires_grad"_a = false);
}

/// Every element is set, so that none shows what the memory held before.
Tensor filled_like(const Tensor& x, Dtype dtype, Scalar value) {
  const Unobserved unobserved;
  return empty_like(x, dtype).fill_(value);
}

void bind_constants(Ops& ops) {
  nb::module_& module = ops.module;
  def_factory(
      module, "tensor", +[](Dtype dtype, nb::handle data) { return copy_of(data, dtype); },
      "data"_a, "A copy of an array, a tensor, a number or nested lists.");
  module.def(
      "as_tensor",
      [](nb::handle data, Dtype dtype, nb::handle device) {
        check_device(device);
        if (!nb::hasattr(data, "dtype")) return copy_of(data, dtype);
        const Tensor x = nb::isinstance<Tensor>(data) ? nb::cast<Tensor>(data) : share(data);
        return x.to(dtype.value_or(x.dtype()));
      },
      "data"_a, "dtype"_a = nb::none(), "device"_a = nb::none(),
      "As `tensor`, but without a copy where there can be none.");

  const auto all_zero = +[](Dtype dtype, const nb::args& size) {
    return zeros(shape_from(size), dtype.value_or(float32));
  };
  const auto zero_like = +[](Dtype dtype, const Tensor& x) { return filled_like(x, dtype, 0); };
  for (const std::string name : {"zeros", "empty"}) {
    def_factory(module, name.c_str(), all_zero, "size"_a, "All zeros.");
    def_factory(module, (name + "_like").c_str(), zero_like, "input"_a,
                "Zeros, with the shape and dtype of `input`.");
  }
  def_factory(
      module, "ones",
      +[](Dtype dtype, const nb::args& size) {
        return ones(shape_from(size), dtype.value_or(float32));
      },
      "size"_a, "All ones.");
  def_factory(
      module, "ones_like", +[](Dtype dtype, const Tensor& x) { return filled_like(x, dtype, 1); },
      "input"_a, "Ones, with the shape and dtype of `input`.");
  def_factory(
      module, "full",
      +[](Dtype dtype, const Shape& size, Scalar value) { return full(size, value, dtype); },
      "size"_a, "fill_value"_a, "One value everywhere.");
  def_factory(
      module, "full_like",
      +[](Dtype dtype, const Tensor& x, Scalar value) { return filled_like(x, dtype, value); },
      "input"_a, "fill_value"_a, "One value, with the shape and dtype of `input`.");
  def_factory(
      ops.tensor, "new_tensor",
      +[](Dtype dtype, const Tensor& x, nb::handle data) {
        return copy_of(data, dtype.value_or(x.dtype()));
      },
      "data"_a, "As `tensor`, with this one's dtype.");
  for (const int value : {0, 1}) {
    ops.tensor.def(
        value == 0 ? "new_zeros" : "new_ones",
        [value](const Tensor& x, const nb::args& size) {
          return full(shape_from(size), value, x.dtype());
        },
        "A new tensor of these sizes, with this one's dtype.");
  }

  def_factory(
      module, "arange",
      +[](Dtype dtype, Scalar start, std::optional<Scalar> end, Scalar step) {
        return arange(end ? start : Scalar(0), end.value_or(start), step, dtype);
      },
      "start"_a, "end"_a = nb::none(), "step"_a = 1,
      "From `start` up to, and not including, `end`; or from 0 up to the only number given.");
  def_factory(
      module, "linspace",
      +[](Dtype dtype, double start, double end, int64_t steps) {
        return linspace(start, end, steps, dtype.value_or(float32));
      },
      "start"_a, "end"_a, "steps"_a, "Evenly spaced values, both ends included.");
  def_factory(
      module, "eye",
      +[](Dtype dtype, int64_t n, std::optional<int64_t> m) {
        return eye(n, m, dtype.value_or(float32));
      },
      "n"_a, "m"_a = nb::none(), "The identity matrix.");
}

/// Seeds wrap, so that negative ones work as in PyTorch.
uint64_t seed_from(nb::handle seed) {
  const uint64_t value = PyLong_AsUnsignedLongLongMask(seed.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

void bind_generators(nb::module_& module) {
  using Seed = nb::typed<nb::handle, int64_t>;
  nb::class_<Generator>(module, "Generator", "A stream of random numbers.")
      .def(nb::init<uint64_t>(), "seed"_a = 0)
      .def(
          "manual_seed",
          [](Generator& generator, Seed seed) -> Generator& {
            generator.manual_seed(seed_from(seed));
            return generator;
          },
          "seed"_a, nb::rv_policy::none, "Starts the stream of this seed.")
      .def("initial_seed", &Generator::initial_seed, "The seed of the stream.")
      .def("get_state", &Generator::get_state, "The seed and the position.")
      .def("set_state", &Generator::set_state, "state"_a, "Goes on from a saved state.");
  module
      .def(
          "manual_seed", [](Seed seed) { manual_seed(seed_from(seed)); }, "seed"_a,
          "Seeds this thread's generator. The numbers are not PyTorch's.")
      .def(
          "get_rng_state", [] { return default_generator().get_state(); },
          "The state of this thread's generator.")
      .def(
          "set_rng_state", [](const Tensor& state) { default_generator().set_state(state); },
          "new_state"_a, "Restores the state of this thread's generator.");
}

void bind_random(Ops& ops) {
  nb::module_& module = ops.module;
  const auto generator = "generator"_a = nb::none();
  def_factory(
      module, "rand",
      +[](Dtype dtype, const nb::args& size, Generator* from) {
        return rand(shape_from(size), dtype.value_or(float32), or_default(from));
      },
      "size"_a, generator, "Uniform in [0, 1).");
  def_factory(
      module, "randn",
      +[](Dtype dtype, const nb::args& size, Generator* from) {
        return randn(shape_from(size), dtype.value_or(float32), or_default(from));
      },
      "size"_a, generator, "Normal, with mean 0 and variance 1.");
  def_factory(
      module, "rand_like",
      +[](Dtype dtype, const Tensor& x) { return rand_like(x.to(dtype.value_or(x.dtype()))); },
      "input"_a, "Uniform in [0, 1), with the shape and dtype of `input`.");
  def_factory(
      module, "randn_like",
      +[](Dtype dtype, const Tensor& x) { return randn_like(x.to(dtype.value_or(x.dtype()))); },
      "input"_a, "Normal, with the shape and dtype of `input`.");
  def_factory(
      module, "randint",
      +[](Dtype dtype, int64_t low, int64_t high, const Shape& size, Generator* from) {
        return randint(low, high, size, dtype.value_or(int64), or_default(from));
      },
      "low"_a, "high"_a, "size"_a, generator, "Integers from `low` up to, not including, `high`.");
  def_factory(
      module, "randint",
      +[](Dtype dtype, int64_t high, const Shape& size, Generator* from) {
        return randint(0, high, size, dtype.value_or(int64), or_default(from));
      },
      "high"_a, "size"_a, generator, "The same, from 0.");
  def_factory(
      module, "randperm",
      +[](Dtype dtype, int64_t n, Generator* from) {
        return randperm(n, or_default(from)).to(dtype.value_or(int64));
      },
      "n"_a, generator, "0 to n - 1 in random order.");
  def_factory(
      module, "normal",
      +[](Dtype dtype, double mean, double std, const Shape& size, Generator* from) {
        return randn(size, dtype.value_or(float32), or_default(from)) * std + mean;
      },
      "mean"_a, "std"_a, "size"_a, generator, "Normal, with this mean and deviation.");
  ops.def(
      "bernoulli", [](const Tensor& p, Generator* from) { return bernoulli(p, or_default(from)); },
      generator, "1 with each element's probability, else 0.");

  const auto overwrite = [](decltype(uniform_)* draw) {
    return [draw](Self self, double first, double second, Generator* from) {
      draw(Destination(self).tensor, first, second, or_default(from));
      return self;
    };
  };
  ops.tensor
      .def("uniform_", overwrite(uniform_), "a"_a = 0, "b"_a = 1, generator,
           "Overwrites the tensor with uniform numbers.")
      .def("normal_", overwrite(normal_), "mean"_a = 0, "std"_a = 1, generator,
           "Overwrites the tensor with normal numbers.");
}

}  // namespace

void bind_creation(Ops& ops) {
  bind_constants(ops);
  bind_generators(ops.module);
  bind_random(ops);
}

}  // namespace stepgrad::python
