#include <stepgrad/nn/state/state_dict.hpp>
#include <stepgrad/nn/state/state_file.hpp>

namespace stepgrad::nn {
namespace {

auto parts_of(const Module& model) {
  return [&model](Archive& archive) { list_state(model, archive); };
}

}  // namespace

void list_state(const Module& model, Archive& archive) {
  model.walk([&](const std::string& path, const Module& module) {
    const auto list = [&](const auto& handles) {
      for (const auto& [name, handle] : handles)
        archive.tensor(join_path(path, name), handle.slot()->master, handle.slot()->load_rule);
    };
    list(module.own_parameters());
    list(module.own_buffers());
  });
}

StateDict state_dict(const Module& model) { return Archive::save(parts_of(model)); }

IncompatibleKeys load_state_dict(Module& model, const StateDict& state, LoadOptions options) {
  return Archive::load(state, parts_of(model), options.strict);
}

void save(const Module& model, const std::string& path) {
  save_state_file(path, FileFormat(), parts_of(model));
}

IncompatibleKeys load(Module& model, const std::string& path, LoadOptions options) {
  return load_state_file(path, FileFormat(), parts_of(model), options.strict);
}

}  // namespace stepgrad::nn
