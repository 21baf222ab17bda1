// The library's halves of optimizers, schedules, loaders and checkpoints.
#include <nanobind/stl/unique_ptr.h>

#include <stepgrad/nn.hpp>

#include "module.hpp"

namespace stepgrad::python {

STEPGRAD_CONVERSION(nn::Trainables, "collections.abc.Iterable[stepgrad._C.core.Tensor]", "");

std::optional<nn::Trainables> Conversion<nn::Trainables>::from(nb::handle object) {
  std::vector<nn::Trainable> parameters;
  for (const nb::handle item : object) {
    parameters.push_back(nb::isinstance<nn::Trainable>(item)
                             ? nb::cast<nn::Trainable>(item)
                             : nn::Trainable(nb::cast<Tensor>(item)));
  }
  return parameters;
}

namespace {

/// Each group's rate and weight decay.
using Settings = std::vector<std::pair<double, double>>;

Settings settings_of(nn::Optimizer& optimizer) {
  Settings settings;
  for (int64_t i = 0; i < optimizer.num_param_groups(); ++i)
    settings.emplace_back(optimizer.param_group(i).lr, optimizer.param_group(i).weight_decay);
  return settings;
}

void configure(nn::Optimizer& optimizer, const Settings& settings) {
  STEPGRAD_CHECK(std::ssize(settings) == optimizer.num_param_groups(), ValueError,
                 "param_groups has {} entries, expected {}; add one with add_param_group",
                 settings.size(), optimizer.num_param_groups());
  for (int64_t i = 0; i < std::ssize(settings); ++i)
    optimizer.param_group(i) = {settings[i].first, settings[i].second};
}

void bind_optimizers(nb::module_& module) {
  using Made = std::unique_ptr<nn::Optimizer>;
  nb::class_<nn::Optimizer, nn::Stateful>(module, "Optimizer")
      .def("step", &nn::Optimizer::step, unlocked)
      .def("zero_grad", &nn::Optimizer::zero_grad)
      .def("add_param_group",
           [](nn::Optimizer& optimizer, const nn::Trainables& parameters, double lr, double decay) {
             optimizer.add_param_group(parameters, {lr, decay});
           })
      .def_prop_rw("settings", settings_of, configure);
  module
      .def("sgd",
           [](const nn::Trainables& parameters, double lr, double weight_decay, double momentum,
              double dampening, bool nesterov) -> Made {
             return std::make_unique<nn::SGD>(
                 parameters, nn::SGDOptions{lr, momentum, dampening, weight_decay, nesterov});
           })
      .def("adam",
           [](const nn::Trainables& parameters, double lr, double weight_decay,
              std::pair<double, double> betas, double eps, bool amsgrad, bool decoupled) -> Made {
             const nn::AdamOptions options{lr, betas, eps, weight_decay, amsgrad};
             if (decoupled) return std::make_unique<nn::AdamW>(parameters, options);
             return std::make_unique<nn::Adam>(parameters, options);
           })
      .def("clip_grad_norm", nn::clip_grad_norm_, unlocked)
      .def("clip_grad_value", nn::clip_grad_value_, unlocked);
}

void bind_schedules(nb::module_& module) {
  using Schedule = nn::LRScheduler;
  nb::class_<Schedule, nn::Stateful>(module, "Schedule")
      .def("step", &Schedule::step)
      .def("get_last_lr", &Schedule::get_last_lr);
  const nb::keep_alive<0, 1> keeps_optimizer;
  module
      .def(
          "schedule",
          [](nn::Optimizer& optimizer, nb::callable curve, int64_t warmup_steps) {
            const auto call = [curve = Shared(std::move(curve))](double lr, int64_t steps) {
              const Locked locked;
              return expect<double>((*curve)(lr, steps), "a schedule's rate", "a number");
            };
            return Schedule(optimizer, call, warmup_steps);
          },
          keeps_optimizer)
      .def(
          "step_lr",
          [](nn::Optimizer& optimizer, int64_t size, double gamma, int64_t warmup) -> Schedule {
            return nn::StepLR(optimizer, size, {gamma, warmup});
          },
          keeps_optimizer)
      .def(
          "cosine_lr",
          [](nn::Optimizer& optimizer, int64_t t_max, double least, int64_t warmup) -> Schedule {
            return nn::CosineAnnealingLR(optimizer, t_max, {least, warmup});
          },
          keeps_optimizer)
      .def(
          "linear_lr",
          [](nn::Optimizer& optimizer, double start, double end, int64_t length) -> Schedule {
            return nn::LinearLR(optimizer, {start, end, length});
          },
          keeps_optimizer);
}

/// One loop over a loader. It moves on only when asked, so that a checkpoint finds it in place.
struct Pass {
  nn::DataLoader* loader;
  std::optional<nn::DataLoader::Iterator> position{};

  Tensor next() {
    if (!position) {
      position = loader->begin();
    } else if (*position != nn::DataLoader::end()) {
      ++*position;
    }
    if (*position == nn::DataLoader::end()) throw nb::stop_iteration();
    return (*position)->x;
  }
};

void bind_loader(nb::module_& module) {
  nb::class_<Pass>(module, "Pass")
      .def(
          "__iter__", [](Pass& pass) -> Pass& { return pass; }, nb::rv_policy::none)
      .def("__next__", &Pass::next);
  nb::class_<nn::DataLoader, nn::Stateful>(module, "IndexLoader", "Batches of 0 to count - 1.")
      .def("__init__",
           [](nn::DataLoader* self, int64_t count, int64_t batch_size, bool shuffle, bool drop_last,
              std::optional<uint64_t> seed) {
             new (self) nn::DataLoader(arange(count), {}, {batch_size, shuffle, drop_last, seed});
           })
      .def("__len__", &nn::DataLoader::size)
      .def(
          "__iter__", [](nn::DataLoader& loader) { return Pass{&loader}; }, nb::keep_alive<0, 1>())
      .def("restarted", &nn::DataLoader::restarted)
      .def("epoch", &nn::DataLoader::epoch);
}

/// It refers to the parts, which the caller's dictionary keeps alive.
nn::Checkpoint checkpoint_of(const nb::dict& parts) {
  nn::Checkpoint checkpoint{};
  for (const auto [key, part] : parts) {
    const auto name = nb::cast<std::string>(key);
    if (nb::isinstance<Native>(part)) {
      checkpoint.add({name, *nb::cast<const Native&>(part).module});
    } else if (nb::isinstance<Generator>(part)) {
      checkpoint.add({name, nb::cast<Generator&>(part)});
    } else if (nb::isinstance<Tensor>(part)) {
      nn::Checkpoint::Part entry(name, nb::cast<Tensor&>(part));
      entry.list_state = [value = nb::cast<Tensor>(part)](nn::Archive& archive) mutable {
        archive.tensor("value", value);  // Of the same shape, so it is loaded in place.
      };
      checkpoint.add(std::move(entry));
    } else {
      checkpoint.add({name, expect<nn::Stateful&>(part, "the checkpoint's part '" + name + "'",
                                                  "a module, optimizer, schedule, loader, history, "
                                                  "generator or tensor")});
    }
  }
  return checkpoint;
}

}  // namespace

void bind_training(nb::module_ module) {
  nb::class_<nn::Stateful>(module, "Stateful")
      .def("state_dict", &nn::Stateful::state_dict)
      .def("load_state_dict", &nn::Stateful::load_state_dict);
  bind_optimizers(module);
  bind_schedules(module);
  bind_loader(module);
  module
      .def("save_checkpoint",
           [](const nb::dict& parts, const Path& path) {
             const nn::Checkpoint checkpoint = checkpoint_of(parts);
             const Unlocked unlocked_while_writing;
             checkpoint.save(path);
           })
      .def("load_checkpoint",
           [](const nb::dict& parts, const Path& path) { checkpoint_of(parts).load(path); });
}

}  // namespace stepgrad::python
