#pragma once

// What the bindings of stepgrad.quant share.

#include <stepgrad/quant/calibration/batches.hpp>

#include "module.hpp"

namespace stepgrad::python {

STEPGRAD_CONVERSION(quant::Example, "stepgrad._typing.Example", "");

/// From the Python class PrepareOptions.
quant::PrepareOptions options_from(nb::handle given);

/// The way back from `choose`.
template <class T>
std::string name_of(T value, std::initializer_list<std::pair<const char*, T>> choices) {
  for (const auto& [name, candidate] : choices) {
    if (candidate == value) return name;
  }
  return {};
}

using Iterable = nb::typed<nb::handle, AnyType>;

/// From one batch, or from an iterable of them. A batch that is a tuple or list gives the model as
/// many of its first entries as the model has inputs, so labels after them do no harm.
quant::Batches batches_for(const Model& model, nb::handle batches);

/// As `working`, for a function whose second argument is the batches.
template <class Result, class... Arguments>
auto over_batches(Result (*function)(nn::Module&, const quant::Batches&, Arguments...)) {
  return [function](const Model& model, const Iterable& given, Arguments... arguments) -> Result {
    const quant::Batches batches = batches_for(model, given);
    const Working scope(model);
    return function(*model, batches, arguments...);
  };
}

/// Gives each part that the library has added to a model its Python half, or hands the model the
/// one that it has. Call it before the options that made those parts are dropped.
void adopt_parts(const Model& model);

void bind_grids(nb::module_ module);
void bind_observers(nb::module_ parts);
void bind_quantizers(nb::module_ parts);
void bind_methods(nb::module_ module, nb::module_ parts);
void bind_integer(nb::module_ module, nb::module_ parts);
void bind_prepare(nb::module_ module, nb::module_ parts);
void bind_precision(nb::module_ module, nb::module_ parts);
void bind_report(nb::module_ module, nb::module_ parts);
void bind_research(nb::module_ module, nb::module_ parts);
void bind_toolkit(nb::module_ module, nb::module_ parts);

}  // namespace stepgrad::python
