// How Python's options, examples and batches become the library's.
#include "quant.hpp"

#include <stepgrad/quant/prepare/methods.hpp>
#include <stepgrad/quant/prepare/preparation.hpp>

namespace stepgrad::python {
namespace {

using namespace quant;

/// The quantizers that it makes keep their Python halves for as long as it lives.
QuantizerFactory factory_from(nb::handle recipe) {
  if (recipe.is_none()) return nullptr;
  return [recipe = Shared(nb::borrow(recipe)), made = Shared(nb::list())](const Target& target) {
    const Locked locked;
    const nb::object quantizer = (*recipe)(Target(target));
    (*made).attr("append")(quantizer);
    return expect<nn::Child<Quantizer>>(quantizer, "prepare: a recipe's result", "a Quantizer");
  };
}

template <class T>
T option(nb::handle options, const char* name) {
  return expect<T>(options.attr(name), name,
                   std::is_same_v<T, std::string> ? "a string" : "an integer");
}

Example example_from(nb::handle batch, size_t most) {
  if (const auto one = Conversion<Data>::from(batch)) return {Tensor(*one)};
  STEPGRAD_CHECK(nb::isinstance<nb::tuple>(batch) || nb::isinstance<nb::list>(batch), TypeError,
                 "got a batch of type {}, expected a tensor, an array, or a tuple of those",
                 nb::inst_name(batch).c_str());
  Example inputs;
  for (const nb::handle item : batch) {
    if (inputs.size() < most) inputs.push_back(expect<Data>(item, "a model's input", "a tensor"));
  }
  return inputs;
}

}  // namespace

std::optional<Example> Conversion<Example>::from(nb::handle object) {
  return object.is_none() ? Example() : example_from(object, SIZE_MAX);
}

PrepareOptions options_from(nb::handle given) {
  using Bits = std::optional<int>;
  PrepareOptions options =
      options_for_method(option<std::string>(given, "method"), option<int>(given, "weight_bits"),
                         option<int>(given, "activation_bits"));
  options.input_bits = option<Bits>(given, "input_bits");
  if (auto factory = factory_from(given.attr("weight_quantizer")))
    options.weight_quantizer = std::move(factory);
  if (auto factory = factory_from(given.attr("activation_quantizer")))
    options.activation_quantizer = std::move(factory);
  options.placement = choose<Placement>("placement", option<std::string>(given, "placement"),
                                        {{"automatic", Placement::automatic},
                                         {"everywhere", Placement::everywhere},
                                         {"product_inputs", Placement::product_inputs}});
  for (const nb::handle entry : given.attr("overrides")) {
    options.overrides.push_back(
        {option<std::string>(entry, "pattern"), option<Bits>(entry, "weight_bits"),
         option<Bits>(entry, "activation_bits"), factory_from(entry.attr("weight_quantizer")),
         factory_from(entry.attr("activation_quantizer"))});
  }
  return options;
}

Batches batches_for(const Model& model, nb::handle batches) {
  if (const auto one = Conversion<Data>::from(batches)) return {Tensor(*one)};
  const size_t inputs = is_prepared(*model) ? Preparation::of(*model, "batches").example.size() : 0;
  const auto most = inputs > 0 ? inputs : nb::cast<size_t>(model.owner.attr("_required_inputs")());
  std::vector<Example> list;
  const bool is_loader = nb::hasattr(batches, "_restarted");
  for (const nb::handle batch : is_loader ? batches.attr("_restarted")() : nb::borrow(batches)) {
    list.push_back(example_from(batch, most));
    check_interrupt();
  }
  return list;
}

void adopt_parts(const Model& model) { model.owner.attr("_adopt_parts")(); }

void bind_quant(const nb::module_& module, const nb::module_& parts) {
  bind_grids(module);
  bind_observers(parts);
  bind_quantizers(parts);
  bind_integer(module, parts);
  bind_prepare(module, parts);
  bind_methods(module, parts);
  bind_precision(module, parts);
  bind_report(module, parts);
  bind_research(module, parts);
  bind_toolkit(module, parts);
}

}  // namespace stepgrad::python
