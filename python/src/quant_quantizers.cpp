// The library's halves of quantizers.
#include <stepgrad/quant.hpp>

#include "quant.hpp"

namespace stepgrad::python {
namespace {

using namespace quant;
using Spec = const GridSpec&;
using Watcher = const nn::Child<Observer>&;

/// One that is written in Python. The Python class has a method for each of these.
class PythonQuantizer : public Scripted<Quantizer> {
 public:
  using Scripted::Scripted;

  Grid grid() const override {
    const Locked locked;
    try {
      const Unobserved unobserved;
      return as_used(expect<Grid>(owner_of(*this).attr("grid")(), "grid", "a Grid"));
    } catch (const nb::python_error& error) {
      // The library takes its own error to mean that there is no grid, as in the report.
      if (!error.matches(PyExc_NotImplementedError)) throw;
      throw Error(nb::str(error.value()).c_str());
    }
  }

  Tensor penalty(const Tensor& weight) const override {
    const Locked locked;
    return expect<Maybe>(owner_of(*this).attr("penalty")(Maybe{weight}), "penalty",
                         "a tensor or None");
  }

  void set_progress(double progress) override {
    const Locked locked;
    owner_of(*this).attr("set_progress")(progress);
  }

  void begin_calibration() override {
    const Locked locked;
    owner_of(*this).attr("begin_calibration")();
  }

  /// It runs while an exception may be on its way out, so it must not throw.
  void end_calibration() override {
    const Locked locked;
    try {
      const nb::object owner = Native::owner_of(*this);
      if (!owner.is_none()) owner.attr("end_calibration")();
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("end_calibration");
    }
  }

 protected:
  void adapt(const Tensor& x) override {
    const Locked locked;
    owner_of(*this).attr("adapt")(Tensor(x));
  }

  Tensor apply(const Tensor& x) override {
    const Locked locked;
    return expect<Tensor>(owner_of(*this).attr("quantize")(Tensor(x)), "quantize", "a tensor");
  }
};

template <class Kind>
Native learnable(Watcher observer, int64_t channels, int64_t warmup_batches, bool learn_zero_point,
                 bool use_grad_scaling) {
  return scripted(Kind(observer, {channels, warmup_batches, learn_zero_point, use_grad_scaling}));
}

void bind_constructors(nb::module_& parts) {
  parts.def("quantizer", [](Spec spec) { return Native(PythonQuantizer(spec)); })
      .def("fake_quantize", [](Watcher observer) { return scripted(FakeQuantize(observer)); })
      .def("learnable", learnable<LearnableFakeQuantize>)
      .def("power_of_two", learnable<PowerOfTwoFakeQuantize>)
      .def("stochastic", learnable<StochasticFakeQuantize>)
      .def("fixed",
           [](Spec spec, double scale, double zero_point) {
             return scripted(FixedQParamsFakeQuantize(scale, zero_point, spec));
           })
      .def("dynamic",
           [](Spec spec, bool per_row) { return scripted(DynamicFakeQuantize(spec, {per_row})); })
      .def("adaround_quantizer", [](const Shape& shape, Watcher observer) {
        return scripted(AdaRoundFakeQuantize(shape, observer));
      });
}

void bind_quantizer_members(nb::module_& parts) {
  using AnyQuantizer = const Held<Quantizer>&;
  parts
      .def("is_quantizer",
           [](const Native& native) { return static_cast<bool>(native.module.as<Quantizer>()); })
      .def("quantizer_spec", [](AnyQuantizer quantizer) { return quantizer->spec(); })
      .def("quantizer_grid", [](AnyQuantizer quantizer) { return quantizer->grid(); })
      .def("bits", [](AnyQuantizer quantizer) { return quantizer->bits(); })
      .def(
          "quantizer_penalty",
          [](AnyQuantizer quantizer, const Maybe& weight) {
            return Maybe{quantizer->penalty(weight)};
          },
          "quantizer"_a, "weight"_a.none())
      .def("quantizer_progress",
           [](AnyQuantizer quantizer, double share) { quantizer->set_progress(share); })
      .def("begin_calibration", [](AnyQuantizer quantizer) { quantizer->begin_calibration(); })
      .def("end_calibration", [](AnyQuantizer quantizer) { quantizer->end_calibration(); })
      .def("enable_observer",
           [](AnyQuantizer quantizer, bool on) { quantizer->enable_observer(on); })
      .def("enable_fake_quant",
           [](AnyQuantizer quantizer, bool on) { quantizer->enable_fake_quant(on); });

  using Learnable = const Held<LearnableFakeQuantize>&;
  parts.def("enable_static_estimate", [](Learnable q) { q->enable_static_estimate(); })
      .def("enable_param_learning", [](Learnable q, bool on) { q->enable_param_learning(on); })
      .def("is_learning", [](Learnable q) { return q->is_learning(); })
      .def("set_grid",
           [](Learnable q, const Data& scale, const Data& zero) { q->set_grid(scale, zero); })
      .def("alpha", [](const Held<PactFakeQuantize>& q) { return q->alpha(); })
      .def("grid_for",
           [](const Held<DynamicFakeQuantize>& q, const Data& x) { return q->grid_for(x); });

  using AdaRound = const Held<AdaRoundFakeQuantize>&;
  parts.def("use_soft_rounding", [](AdaRound q, bool soft) { q->use_soft_rounding(soft); })
      .def("soft_offsets", [](AdaRound q) { return q->soft_offsets(); })
      .def("rounding_penalty", [](AdaRound q, double beta) { return q->rounding_penalty(beta); });
}

}  // namespace

void bind_quantizers(nb::module_ parts) {
  bind_constructors(parts);
  bind_quantizer_members(parts);
}

}  // namespace stepgrad::python
