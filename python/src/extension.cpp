// The extension module `stepgrad._C`. The package in ../stepgrad gives its parts PyTorch's names.
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/codes.hpp>

#include "bindings.hpp"

namespace stepgrad::python {
namespace {

void bind_settings(nb::module_ module) {
  module.def("get_num_threads", get_num_threads, "How many threads this thread's ops may use.")
      .def("set_num_threads", set_num_threads, "threads"_a, "Sets that, for this thread.")
      .def("is_fusion_enabled", is_fusion_enabled, "Whether this thread uses codes and fusion.")
      .def("set_fusion_enabled", set_fusion_enabled, "enabled"_a,
           "Off, fake quantization makes floats at once and every product is a float product.")
      .def(
          "active_isa", [] { return to_string(active_isa()); }, "The instruction set in use.");
}

}  // namespace
}  // namespace stepgrad::python

NB_MODULE(_C, root) {
  using namespace stepgrad::python;
  nb::set_leak_warnings(false);  // What a user's globals hold at exit is no fault of theirs.
  translate_errors();
  park_daemon_threads_at_exit();
  root.attr("version") = STEPGRAD_VERSION;

  Ops ops = bind_tensor(root.def_submodule("core"));
  bind_arrays(ops);
  bind_autograd(ops, root.def_submodule("autograd"));
  bind_creation(ops);
  bind_elementwise(ops);
  bind_indexing(ops);
  bind_reductions(ops);
  bind_shapes(ops);
  bind_settings(ops.module);
  bind_files(ops.module);

  bind_functional(root.def_submodule("functional"));
  const nb::module_ nn = root.def_submodule("nn");
  bind_module(nn);
  bind_layers(nn);
  bind_training(root.def_submodule("training"));

  bind_quant(root.def_submodule("quant"), root.def_submodule("quant_parts"));
}
