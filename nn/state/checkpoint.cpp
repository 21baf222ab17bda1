#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/nn/layers/batch_norm.hpp>
#include <stepgrad/nn/state/checkpoint.hpp>
#include <stepgrad/nn/state/state_dict.hpp>
#include <stepgrad/nn/state/state_file.hpp>

namespace stepgrad::nn {
namespace {

FileFormat checkpoint_format() { return {"checkpoint", 1}; }

/// For state that is not held as a tensor: `value` is saved, and `restore` gets the loaded one.
void list_copy(Archive& archive, const std::string& name, Tensor value,
               const std::function<void(const Tensor&)>& restore) {
  archive.tensor(name, value);
  archive.after_load([value, restore] { restore(value); });
}

template <class T>
void list_number(Archive& archive, T& number) {
  list_copy(archive, "value", scalar_tensor(number, dtype_of<T>()),
            [&number](const Tensor& loaded) { number = loaded.item<T>(); });
}

void list_generator(Archive& archive, const std::string& name, Generator& generator) {
  list_copy(archive, name, generator.get_state(),
            [&generator](const Tensor& loaded) { generator.set_state(loaded); });
}

/// These switches are not in `state_dict`, where PyTorch would refuse them.
void list_frozen_statistics(Archive& archive, Module& model) {
  for (const auto& [path, module] : model.named_modules()) {
    auto* layer = dynamic_cast<ChannelNorm*>(module);
    if (layer == nullptr || !layer->running_mean->defined()) continue;
    list_copy(archive, join_path(path, "statistics_frozen"),
              scalar_tensor(layer->statistics_frozen()),
              [layer](const Tensor& loaded) { layer->freeze_statistics(loaded.item<bool>()); });
  }
}

}  // namespace

Checkpoint::Part::Part(std::string name, Module& model)
    : name(std::move(name)), list_state([&model](Archive& archive) {
        nn::list_state(model, archive);
        list_frozen_statistics(archive, model);
      }) {}

Checkpoint::Part::Part(std::string name, Stateful& object)
    : name(std::move(name)),
      list_state([&object](Archive& archive) { object.list_state(archive); }) {}

Checkpoint::Part::Part(std::string name, Generator& generator)
    : name(std::move(name)),
      list_state([&generator](Archive& archive) { list_generator(archive, "state", generator); }) {}

Checkpoint::Part::Part(std::string name, Tensor& value)
    : name(std::move(name)), list_state([&value](Archive& archive) {
        archive.tensor("value", value, LoadRule::any_shape);
      }) {}

Checkpoint::Part::Part(std::string name, int64_t& value)
    : name(std::move(name)),
      list_state([&value](Archive& archive) { list_number(archive, value); }) {}

Checkpoint::Part::Part(std::string name, double& value)
    : name(std::move(name)),
      list_state([&value](Archive& archive) { list_number(archive, value); }) {}

void Checkpoint::list_state(Archive& archive) const {
  list_generator(archive, "default_generator", default_generator());
  for (const Part& part : parts_) archive.within(part.name, part.list_state);
}

void Checkpoint::save(const std::string& path) const {
  save_state_file(path, checkpoint_format(), [this](Archive& archive) { list_state(archive); });
}

void Checkpoint::load(const std::string& path) const {
  load_state_file(path, checkpoint_format(), [this](Archive& archive) { list_state(archive); });
}

}  // namespace stepgrad::nn
