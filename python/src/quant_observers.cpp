// The library's halves of observers.
#include <stepgrad/quant/equalization/observers.hpp>
#include <stepgrad/quant/observers/fixed.hpp>
#include <stepgrad/quant/observers/histogram.hpp>
#include <stepgrad/quant/observers/min_max.hpp>
#include <stepgrad/quant/observers/mse.hpp>
#include <stepgrad/quant/observers/percentile.hpp>

#include "quant.hpp"

namespace stepgrad::python {
namespace {

using namespace quant;

/// One that is written in Python. Its range so far covers all that it has seen.
class PythonObserver : public Scripted<Observer> {
 public:
  using Scripted::Scripted;

  Grid calculate_qparams() const override {
    const Locked locked;
    const auto [scale, zero_point] =
        expect<std::pair<Data, Data>>(owner_of(*this).attr("calculate_qparams")(),
                                      "calculate_qparams", "a scale and a zero point");
    return spec().grid(scale.to(float32), zero_point.to(float32));
  }

  void reset() override {
    const Locked locked;
    owner_of(*this).attr("reset")();
  }

 protected:
  void update(const Tensor& x, const ValueRange& range) override {
    const Locked locked;
    owner_of(*this).attr("update")(Tensor(x));
    widen(range);
  }

  ValueRange chosen_range() const override {
    const Locked locked;
    const auto [low, high] = expect<std::pair<Data, Data>>(owner_of(*this).attr("chosen_range")(),
                                                           "chosen_range", "two tensors");
    return {low.to(float32).flatten(), high.to(float32).flatten()};
  }
};

// What a Python method inherits must not call that method again.
bool is_written_in_python(const Observer& observer) {
  return dynamic_cast<const PythonObserver*>(&observer) != nullptr;
}

Grid inherited_grid(Observer& observer) {
  return is_written_in_python(observer) ? observer.Observer::calculate_qparams()
                                        : observer.calculate_qparams();
}

void inherited_reset(Observer& observer) {
  return is_written_in_python(observer) ? observer.Observer::reset() : observer.reset();
}

}  // namespace

void bind_observers(nb::module_ parts) {
  using Spec = const GridSpec&;
  parts.def("observer", [](Spec spec) { return Native(PythonObserver(spec)); })
      .def("min_max_observer", [](Spec spec) { return scripted(MinMaxObserver(spec)); })
      .def("moving_average_observer",
           [](Spec spec, double constant) {
             return scripted(MovingAverageMinMaxObserver(spec, constant));
           })
      .def("histogram_observer",
           [](Spec spec, int64_t bins) { return scripted(HistogramObserver(spec, bins)); })
      .def("mse_observer",
           [](Spec spec, std::optional<double> constant, std::optional<int64_t> sample_size) {
             return scripted(MseObserver(spec, {constant, sample_size}));
           })
      .def("percentile_observer",
           [](Spec spec, double percentile) {
             return scripted(PercentileObserver(spec, percentile));
           })
      .def("fixed_observer",
           [](Spec spec, double scale, double zero_point) {
             return scripted(FixedQParamsObserver(scale, zero_point, spec));
           })
      .def(
          "input_equalization_observer",
          [](Spec spec, int64_t channel_axis, const std::optional<nn::Child<Observer>>& output) {
            return scripted(InputEqualizationObserver(
                spec, {channel_axis, output.value_or(nn::Child<Observer>())}));
          },
          "spec"_a, "channel_axis"_a, "output_observer"_a.none())
      .def("weight_equalization_observer",
           [](Spec spec) { return scripted(WeightEqualizationObserver(spec)); });

  using Equalizing = const Held<EqualizationObserver>&;
  parts
      .def("is_observer",
           [](const Native& native) { return static_cast<bool>(native.module.as<Observer>()); })
      .def("observer_spec", [](const Held<Observer>& observer) { return observer->spec(); })
      .def("observe", working(+[](Observer& observer, const Data& x) { observer.observe(x); }))
      .def("inherited_grid", working(inherited_grid))
      .def("observer_grid",
           working(+[](Observer& observer) { return observer.calculate_qparams(); }))
      .def("reset_observer", working(inherited_reset))
      .def("channel_range",
           [](Equalizing observer) {
             const ValueRange range = observer->channel_range();
             return std::pair(range.min, range.max);
           })
      .def("set_equalization_scale",
           [](Equalizing observer, const Data& scale) { observer->set_equalization_scale(scale); })
      .def("calculate_equalization_scale", [](const Held<InputEqualizationObserver>& input,
                                              const Held<WeightEqualizationObserver>& weight) {
        return calculate_equalization_scale(*input, *weight);
      });
}

}  // namespace stepgrad::python
