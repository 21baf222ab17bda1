#include "command/experiment.hpp"

#include <zlib.h>

#include <filesystem>
#include <stepgrad/core/support/check.hpp>

#include "command/json_file.hpp"
#include "command/models.hpp"
#include "command/run_folder.hpp"

namespace command {

using namespace stepgrad;

namespace {

/// Refuses the options that a run's schema would overrule in silence.
void check_agreement(const nn::DatasetOptions& wanted, const nn::Schema& schema) {
  const auto require = [&](bool agrees, const char* flag) {
    STEPGRAD_CHECK(
        agrees, ValueError,
        "--{} cannot change what the starting run takes: {}; leave it out, or train anew", flag,
        describe(schema));
  };
  const auto& [task, scaling, shape] = wanted.fit;
  require(task == nn::Task::automatic || (task == nn::Task::regression) == schema.is_regression(),
          "task");
  require(scaling == nn::Scaling::automatic || scaling == schema.scaling, "scaling");
  require(shape.empty() || shape == schema.shape, "shape");
  for (const std::string& name : wanted.ignore)
    require(std::count(schema.columns.begin(), schema.columns.end(), name) == 0, "ignore");
}

nn::Dataset load_data(const RunOptions& options) {
  nn::DatasetOptions wanted = options.data.options();
  if (options.model == "gpt" && wanted.fit.scaling == nn::Scaling::automatic)
    wanted.fit.scaling = nn::Scaling::tokens;
  // Trained weights need the scaling and the order of classes that they were trained with.
  if (std::filesystem::is_directory(options.init)) {
    wanted.schema = SavedModel(options.init).schema;
    check_agreement(wanted, *wanted.schema);
  }
  return nn::load_dataset(options.data.path, wanted);
}

/// A sample that is the same for each seed, because files are often sorted by class.
std::vector<Tensor> calibration_batches(const nn::Dataset& data, int64_t examples) {
  constexpr int64_t batch_size = 64;
  Generator generator;
  const Tensor rows = randperm(data.train.x.size(0), generator).slice(0, {.stop = examples});
  std::vector<Tensor> batches;
  for (const Tensor& some : split(rows, batch_size)) {
    if (some.numel() > 1 || batches.empty())  // Batch norm cannot measure one example.
      batches.push_back(data.schema.scale(index_select(data.train.x, 0, some)));
  }
  return batches;
}

void check_teacher(const SavedModel& teacher, const nn::Schema& schema) {
  STEPGRAD_CHECK(!schema.is_regression(), ValueError, "--teacher is for classification only");
  const nn::Schema& its = teacher.schema;
  STEPGRAD_CHECK(its.shape == schema.shape && its.classes == schema.classes &&
                     its.columns == schema.columns && its.scaling == schema.scaling,
                 ValueError, "--teacher: it takes {}, but this run takes {}, or other columns",
                 describe(its), describe(schema));
}

}  // namespace

void load_weights(nn::Module& model, const nn::StateDict& state) {
  nn::StateDict wanted;
  for (const auto& [name, value] : nn::state_dict(model)) {
    STEPGRAD_CHECK(state.contains(name), FileError,
                   "it has no tensor {}, so it is from another --model", in_quotes(name));
    wanted.set(name, state.at(name));
  }
  nn::load_state_dict(model, wanted);
}

Experiment::Experiment(const RunOptions& options, bool resuming)
    : options(options),
      data(load_data(options)),
      checksum(checksum_of(data)),
      architecture(choose_model(options.model, data.schema)),
      calibration(calibration_batches(data, options.quantization.calibration_examples)) {
  const TrainingFlags& training = options.training;
  STEPGRAD_CHECK((training.shift == 0 && !training.flip) || data.schema.shape.size() == 3,
                 ValueError,
                 "--shift and --flip need images, but examples have the shape {}; see --shape",
                 to_string(data.schema.shape));
  if (!training.teacher.empty()) check_teacher(teacher.emplace(training.teacher), data.schema);
  for (const std::string& run : {options.init, training.teacher})
    note_other_split(data, options.data.path, run);

  manual_seed(options.seed);
  model = make_model(architecture, data.schema);
  for (const Tensor& parameter : model->parameters()) parameters += parameter.numel();
  if (!options.init.empty()) {
    const std::string path = file_of(options.init, weights_file);
    const TensorFile file = load_safetensors(path);
    try {
      load_weights(*model, file.tensors);
    } catch (Error& error) {
      error.locate(fmt::format("cannot start from '{}'", path));
      throw;
    }
  }
  using enum Quantization::Start;
  quantization.emplace(*model, options.quantization, calibration,
                       resuming               ? checkpoint
                       : options.init.empty() ? untrained
                                              : trained,
                       description_bytes(architecture, data.schema));
}

int64_t checksum_of(const nn::Dataset& data) {
  uLong crc = 0;
  for (const Tensor& part : {data.train.x, data.train.y, data.test.x, data.test.y}) {
    const Tensor dense = part.contiguous();
    crc = crc32_z(crc, static_cast<const Bytef*>(dense.raw_data()), dense.nbytes());
  }
  return static_cast<int64_t>(crc);
}

void note_other_split(nn::Dataset& data, const std::string& path, const std::string& run) {
  const RunFolder folder(run);
  if (!data.held_out || run.empty() || !folder.has(summary_file) || !folder.has(config_file))
    return;
  if (read_json(folder.path(config_file))["data"] != path) return;
  if (read_json(folder.path(summary_file))["data_checksum"] == checksum_of(data)) return;
  data.notes.push_back(fmt::format(
      "the data or its split has changed since '{}' was trained, so that run may have seen the "
      "examples that are held out now",
      run));
}

}  // namespace command
