// Sizes, penalties, sensitivity and mixed precision.
#include <stepgrad/quant/precision/mixed_precision.hpp>
#include <stepgrad/quant/prepare/penalty.hpp>

#include "quant.hpp"

namespace stepgrad::python {
namespace {

using namespace quant;

/// From a name, or a function of the output and the reference.
Damage damage_from(nb::handle given) {
  if (nb::isinstance<nb::str>(given)) {
    return choose<Damage>("damage", nb::str(given).c_str(),
                          {{"squared_error", squared_error}, {"divergence", divergence}});
  }
  return [measure = Shared(nb::borrow(given))](const Tensor& output, const Tensor& reference) {
    const Locked locked;
    return expect<double>((*measure)(Tensor(output), Tensor(reference)), "damage", "a number");
  };
}

std::vector<Sensitivity> measure_sensitivity(const Model& model, const Iterable& given,
                                             const Iterable& damage, bool activations,
                                             bool leave_one_out) {
  const Batches batches = batches_for(model, given);
  const SensitivityOptions options{
      .damage = damage_from(damage), .activations = activations, .leave_one_out = leave_one_out};
  const Working scope(model);
  return sensitivity(*model, batches, options);
}

/// It returns the path and the width of each override that it adds.
nn::Named<int> fit_within(const Model& model, int64_t max_bytes, nb::handle given,
                          std::vector<int> widths, nb::handle prepare_options, nb::handle damage,
                          const std::optional<nb::callable>& size) {
  const Batches batches = batches_for(model, given);
  MixedPrecisionOptions options{std::move(widths), options_from(prepare_options),
                                damage_from(damage)};
  if (size) {
    options.size = [&](nn::Module& /*model*/) {
      const Locked locked;
      return expect<int64_t>((*size)(model.owner), "size", "a number of bytes");
    };
  }
  const PrepareOptions chosen = [&] {
    const Working scope(model);
    return prepare_within(*model, max_bytes, batches, options);
  }();
  adopt_parts(model);
  nn::Named<int> added;
  for (size_t i = options.prepare.overrides.size(); i < chosen.overrides.size(); ++i)
    added.emplace_back(chosen.overrides[i].pattern, chosen.overrides[i].weight_bits.value());
  return added;
}

}  // namespace

void bind_precision(nb::module_ module, nb::module_ parts) {
  nb::class_<Sensitivity>(module, "Sensitivity", "What one quantizer does when it alone is on.")
      .def_ro("quantized", &Sensitivity::quantized)
      .def_ro("damage", &Sensitivity::damage)
      .def_ro("changed", &Sensitivity::changed, "The share of predictions that change.")
      .def("__repr__", [](const Sensitivity& entry) {
        return fmt::format("Sensitivity({}, damage={:.4g}, changed={:.3g})", entry.quantized.path,
                           entry.damage, entry.changed);
      });
  module
      .def("sensitivity", measure_sensitivity, "model"_a, "batches"_a, nb::kw_only(),
           "damage"_a = "squared_error", "activations"_a = true, "leave_one_out"_a = false,
           "Measures each quantizer of a trained or calibrated model, the worst first. `damage` is "
           "'squared_error', 'divergence', or a function of the output and the reference. Each is "
           "switched on alone, or with `leave_one_out` switched off alone.")
      .def("model_bytes", working(model_bytes), "model"_a,
           "The size of a prepared model's parameters, with each weight packed at its width.")
      .def("model_size", working(model_size), "model"_a,
           "The same in MiB, and differentiable in learned widths.")
      .def("penalty", working(penalty), "model"_a,
           "The sum of the terms that the model's quantizers add to the loss; 0 if there are none.")
      .def("set_progress", working(set_progress), "model"_a, "progress"_a,
           "Tells the quantizers that follow a schedule how far training has come, from 0 to 1.");
  parts.def("prepare_within", fit_within, "model"_a, "max_bytes"_a, "batches"_a, "widths"_a,
            "options"_a, "damage"_a, "size"_a.none());
}

}  // namespace stepgrad::python
