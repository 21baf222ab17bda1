// The post-training methods, and the uniform quantizer.
#include <stepgrad/quant.hpp>

#include "quant.hpp"

namespace stepgrad::python {
namespace {

using namespace quant;

void bind_adaround(nb::module_& module) {
  nb::class_<AdaRoundResult>(module, "AdaRoundResult",
                             "The mean squared error of a layer's output, before and after.")
      .def_ro("weight", &AdaRoundResult::weight)
      .def_ro("nearest_error", &AdaRoundResult::nearest_error)
      .def_ro("error", &AdaRoundResult::error)
      .def("__repr__", [](const AdaRoundResult& result) {
        return fmt::format("AdaRoundResult({}, nearest_error={:.4g}, error={:.4g})", result.weight,
                           result.nearest_error, result.error);
      });
  const AdaRoundOptions usual;
  module.def(
      "adaround",
      over_batches(+[](nn::Module& model, const Batches& batches, int64_t steps, double lr,
                       double penalty, double warmup, double beta_start, double beta_end,
                       bool calibrate) {
        return adaround(model, batches,
                        {steps, lr, penalty, warmup, beta_start, beta_end, calibrate});
      }),
      "model"_a, "batches"_a, nb::kw_only(), "steps"_a = usual.steps, "lr"_a = usual.lr,
      "penalty"_a = usual.penalty, "warmup"_a = usual.warmup, "beta_start"_a = usual.beta_start,
      "beta_end"_a = usual.beta_end, "calibrate"_a = usual.calibrate,
      "Chooses, layer by layer, the rounding of a prepared model's weights that best keeps each "
      "output. If it fails or is interrupted, nothing has changed.");
}

void bind_equalization(nb::module_& module, nb::module_& parts) {
  nb::class_<Equalized>(module, "Equalized", "What `equalize` did to one layer.")
      .def_ro("path", &Equalized::path)
      .def_prop_ro(
          "scale", [](const Equalized& entry) { return entry.scale; },
          "What each input channel is multiplied by.")
      .def_ro("folded_into", &Equalized::folded_into,
              "The earlier layer that does so; None if a hook does.");
  parts.def("equalize",
            over_batches(+[](nn::Module& model, const Batches& batches, bool fold_only) {
              return equalize(model, batches, {fold_only});
            }));
}

void bind_quantized_state(nb::module_& module) {
  nb::class_<QuantizedState>(module, "QuantizedState", "A model's state, with weights as levels.")
      .def_static(
          "load", [](const Path& path) { return QuantizedState::load(path); }, "path"_a, unlocked,
          "Reads a file that `save` wrote.")
      .def(
          "save", [](const QuantizedState& state, const Path& path) { state.save(path); }, "path"_a,
          unlocked, "Writes one safetensors file, atomically.")
      .def("stored", &QuantizedState::stored, "The tensors as the file holds them.")
      .def("state_dict", &QuantizedState::state_dict, unlocked,
           "The values that it stands for, under the model's names.")
      .def("__reduce__", [](nb::handle self) {
        return nb::module_::import_("stepgrad._serialization").attr("reduce_through_file")(self);
      });
  module.def("restore_quantized_state", working(restore_quantized_state), "model"_a, "state"_a,
             "Writes the quantized values into a model, which needs no quantizer.");
}

void bind_uniform(nb::module_& parts) {
  using Uniform = UniformQuantizer;
  nb::class_<Uniform>(parts, "Uniform")
      .def("__init__",
           [](Uniform* self, const Native& model, Scalar bits, double min_size, bool float16,
              bool qat, std::vector<std::string> exclude, bool detect_bound) {
             const Turn turn(model);
             new (self) Uniform(*model.module,
                                {bits, min_size, float16, qat, std::move(exclude), detect_bound});
           })
      .def("detach", &Uniform::detach)
      .def("quantized_names", &Uniform::quantized_names)
      .def("model_size", &Uniform::model_size)
      .def("true_model_size", &Uniform::true_model_size)
      .def("packed_model_size", &Uniform::packed_model_size, unlocked)
      .def("compressed_model_size", &Uniform::compressed_model_size, unlocked)
      .def("get_quantized_state", &Uniform::get_quantized_state, unlocked)
      .def("__repr__", [](const Uniform& quantizer) { return to_string(quantizer); });
}

}  // namespace

void bind_toolkit(nb::module_ module, nb::module_ parts) {
  bind_adaround(module);
  bind_equalization(module, parts);
  bind_quantized_state(module);
  bind_uniform(parts);
}

}  // namespace stepgrad::python
