// `prepare`, and the calls on a prepared model.
#include <stepgrad/quant.hpp>
#include <stepgrad/quant/prepare/preparation.hpp>

#include "quant.hpp"

namespace stepgrad::python {
namespace {

using namespace quant;

void bind_target(nb::module_& module) {
  nb::class_<Target>(module, "Target", "A tensor that needs a quantizer. A recipe is given one.")
      .def(nb::init<int, Shape, std::optional<int64_t>, bool>(), "bits"_a, "shape"_a,
           "channel_axis"_a = nb::none(), "non_negative"_a = false)
      .def("__reduce__",
           [](const Target& target) {
             return nb::make_tuple(nb::type<Target>(),
                                   nb::make_tuple(target.bits, target.shape, target.channel_axis,
                                                  target.non_negative));
           })
      .def_ro("bits", &Target::bits)
      .def_ro("shape", &Target::shape, "For an activation, as in the example.")
      .def_ro("channel_axis", &Target::channel_axis, "None for an activation.")
      .def_ro("non_negative", &Target::non_negative, "Whether it comes from a ReLU or the like.");
  module.def("spec_for", spec_for, "target"_a, "narrow"_a = true,
             "The usual grid for a target. `narrow` leaves out the lowest code of a weight.");

  nb::class_<Quantized>(module, "Quantized", "One quantizer that `prepare` added.")
      .def_ro("path", &Quantized::path, "The quantizer's own.")
      .def_ro("tensor", &Quantized::tensor,
              "A parameter's path, or a description of an activation.")
      .def_ro("target", &Quantized::target)
      .def_ro("quantizer", &Quantized::quantizer)
      .def_prop_ro(
          "weight", [](const Quantized& entry) { return Maybe{entry.weight.master()}; },
          "The float parameter; None for an activation.")
      .def("__repr__", [](const Quantized& entry) {
        return fmt::format("Quantized({}, {} bits)", entry.path, entry.target.bits);
      });
}

}  // namespace

void bind_prepare(nb::module_ module, nb::module_ parts) {
  bind_target(module);
  module.attr("unquantized") = unquantized;
  parts
      .def(
          "prepare",
          [](const Model& model, const Example& example, nb::handle given) {
            const PrepareOptions options = options_from(given);
            {
              const Working scope(model);
              prepare(*model, example, options);
            }
            adopt_parts(model);
          },
          "model"_a, "example"_a.none(), "options"_a)
      .def("unprepare",
           [](const Model& model) {
             const Turn turn(*model.native);
             for (const auto& [name, child] : model->named_children()) Turn::retire(child);
             unprepare(*model);
           })
      .def("example_of", [](const Model& model) {
        return std::vector<Tensor>(Preparation::of(*model, "pickle").example);
      });
  module.def("is_prepared", working(is_prepared), "model"_a, "Whether `prepare` was called on it.")
      .def("summary", working(summary), "model"_a, "A table of what is quantized and how.")
      .def(
          "quantized_tensors", [](const Model& model) { return quantized_tensors(*model); },
          "model"_a, "Every quantizer that `prepare` added, with what it quantizes.")
      .def("enable_observers", working(enable_observers), "model"_a, "enabled"_a = true,
           "Sets whether the model's quantizers observe in training.")
      .def("enable_fake_quant", working(enable_fake_quant), "model"_a, "enabled"_a = true,
           "Sets whether the model's quantizers round.")
      .def("freeze", working(freeze), "model"_a,
           "For the end of training: observers stop, and batch norm uses its running statistics.")
      .def("calibrate", over_batches(calibrate), "model"_a, "batches"_a,
           "Sets every grid afresh from one batch or an iterable of them, such as a loader. Labels "
           "are passed over. If it fails or is interrupted, the grids stay as they were.")
      .def("reestimate_batch_norm", over_batches(reestimate_batch_norm), "model"_a, "batches"_a,
           "Replaces batch norm's running statistics by their average over these batches.");
}

}  // namespace stepgrad::python
