#include "command/divergence.hpp"

#include <fmt/format.h>

namespace command {

using namespace stepgrad;

namespace {

bool is_finite(const Tensor& x) {
  return !x.defined() || !is_floating_point(x.dtype()) || all(isfinite(x)).item<bool>();
}

std::string part_of_layer(const std::string& part, const std::string& path,
                          const nn::Module& layer) {
  if (path.empty()) return fmt::format("the model's {}", part);
  return fmt::format("the {} of layer {} ({})", part, path, layer.type_name());
}

std::optional<std::string> non_finite_state(const std::string& path, const nn::Module& layer) {
  for (const auto& [name, parameter] : layer.own_parameters()) {
    if (!is_finite(parameter.master())) return part_of_layer(name, path, layer);
  }
  for (const auto& [name, buffer] : layer.own_buffers()) {
    // Other buffers may be infinite by design, as an observer's are before it sees data.
    if (name.starts_with("running_") && !is_finite(buffer)) return part_of_layer(name, path, layer);
  }
  return {};
}

}  // namespace

std::optional<std::string> first_non_finite_state(nn::Module& model) {
  for (const auto& [path, layer] : model.named_modules()) {
    if (auto found = non_finite_state(path, *layer)) return found;
  }
  return {};
}

std::optional<std::string> first_non_finite(nn::Module& model, const Tensor& x) {
  std::optional<std::string> first;
  std::vector<nn::HookHandle> hooks;
  for (const auto& [name, layer] : model.named_modules()) {
    const auto check_state = [&first, path = name](nn::Call& call) {
      if (!first) first = non_finite_state(path, call.module);
    };
    const auto check_output = [&first, path = name](nn::Call& call) {
      if (!first && !is_finite(call.output)) first = part_of_layer("output", path, call.module);
    };
    hooks.push_back(layer->register_forward_pre_hook(check_state, true));
    hooks.push_back(layer->register_forward_hook(check_output, true));
  }
  try {
    model(x);
  } catch (const Error& error) {
    // A quantizer refuses what is not finite, usually after the hooks have seen it.
    const std::string message = error.what();
    if (!first && message.find("finite") != std::string::npos)
      first = "a value in layer " + message.substr(0, message.find(": "));
  }
  for (const nn::HookHandle& hook : hooks) hook.remove();
  return first ? first : first_non_finite_state(model);
}

}  // namespace command
