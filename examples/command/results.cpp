#include "command/results.hpp"

#include <filesystem>
#include <stepgrad/core/support/check.hpp>

#include "command/json_file.hpp"
#include "command/models.hpp"

namespace command {

using namespace stepgrad;

namespace {

/// Adds the figures of the trained model and of the saved one, and how many of their outputs
/// differ.
void compare(Experiment& experiment, const SavedModel& saved, Json& summary) {
  const NoGrad no_grad;
  const nn::Schema& schema = experiment.data.schema;
  Score trained(schema), shipped(schema);
  int64_t mismatched = 0;
  for (const auto& [x, y] : in_batches(experiment.data.test)) {
    const Tensor expected = experiment.model(schema.scale(x)), found = saved(x);
    trained.add(expected, y);
    shipped.add(found, y);
    mismatched += sum(expected != found).item<int64_t>();
  }
  summary.update({{"accuracy", nullptr}, {"integer_accuracy", nullptr}});
  for (const auto& [name, value] : trained.figures()) summary[name] = value;
  for (const auto& [name, value] : shipped.figures())
    summary["integer_" + name] = saved.integer ? Json(value) : Json();
  summary["mismatched_outputs"] = mismatched;
}

nn::Named<std::string> facts_of(const Json& summary) {
  const std::string name = summary.at("task") == "regression" ? "rmse" : "accuracy";
  const auto figure = [&](const std::string& key) {
    return format_figure(key, summary.at(key).get<double>());
  };
  const auto count = [&](const char* key) { return summary.at(key).get<int64_t>(); };
  std::string result = fmt::format("{} on {} {} examples", figure(name), count("test_examples"),
                                   summary.at("held_out").get<bool>() ? "held-out" : "test");
  if (name == "rmse" && summary.at("r2").is_number()) result += ", r2 " + figure("r2");
  nn::Named<std::string> facts{{name, result}};
  if (!summary.at("integer_" + name).is_null()) {
    const size_t float_parts = summary.at("float_parts").size();
    facts.emplace_back(
        "integer",
        fmt::format("{}, with {} outputs that differ{}", figure("integer_" + name),
                    count("mismatched_outputs"),
                    float_parts > 0 ? fmt::format("; {} parts run in float", float_parts) : ""));
  }
  facts.emplace_back("size",
                     fmt::format("{:.1f} kB", static_cast<double>(count("model_bytes")) / 1000));
  facts.emplace_back("time", fmt::format("{:.1f} s", summary.at("seconds").get<double>()));
  return facts;
}

void write_page(Experiment& experiment, const Trainer& trainer, const Json& summary,
                const std::string& path) {
  constexpr size_t most_batches = 8;
  std::vector<Tensor> batches = experiment.calibration;
  batches.resize(std::min(batches.size(), most_batches));
  const QuantizationFlags& flags = experiment.options.quantization;
  const std::string data = std::filesystem::path(experiment.options.data.path).filename();
  quant::ReportOptions options{
      .title = fmt::format("{} on {}, {}", experiment.architecture, data, to_text(flags)),
      .history = &trainer.history(),
      .step_label = "epoch"};
  const std::string name = experiment.data.schema.is_regression() ? "rmse" : "accuracy";
  options.facts = {
      {(experiment.data.held_out ? "Held-out " : "Test ") + name,
       format_figure(name, summary[name].get<double>())},
      {"Model file", fmt::format("{:.1f} kB", summary["model_bytes"].get<double>() / 1000)}};
  if (quant::is_prepared(*experiment.model))
    return quant::write_report(*experiment.model, batches, path, options);

  // Such a run has no grids of its own to show.
  const auto copy = make_model(experiment.architecture, experiment.data.schema);
  load_weights(*copy, nn::state_dict(*experiment.model));
  quant::prepare(*copy, batches[0]);
  quant::calibrate(*copy, batches);
  options.title += ", and what 8-bit grids would do to it";
  quant::write_report(*copy, batches, path, options);
}

}  // namespace

void write_results(Experiment& experiment, const Trainer& trainer, const RunFolder& folder) {
  const QuantizationFlags& flags = experiment.options.quantization;
  const nn::Schema& schema = experiment.data.schema;
  nn::Module& model = *experiment.model;
  if (flags.reestimate_batch_norm) quant::reestimate_batch_norm(model, experiment.calibration);
  nn::save(model.eval(), folder.path(weights_file));
  experiment.quantization->save(folder.path(model_file), schema.classes);
  describe_model_file(folder.path(model_file), experiment.architecture, schema);

  const SavedModel saved(folder.path(model_file), true);
  Json summary = versioned_json();
  summary["task"] = schema.is_regression() ? "regression" : "classification";
  compare(experiment, saved, summary);
  summary["model_bytes"] = std::filesystem::file_size(saved.path);
  summary["packed_bytes"] = quant::is_prepared(model) ? Json(quant::model_bytes(model)) : Json();
  write_page(experiment, trainer, summary, folder.path(report_file));
  summary.update({{"seconds", trainer.seconds()},
                  {"model", experiment.architecture},
                  {"parameters", experiment.parameters},
                  {"method", flags.is_float() ? "float" : flags.method},
                  {"weight_bits", flags.max_bytes ? Json() : Json(flags.weight_bits)},
                  {"activation_bits", flags.activation_bits},
                  {"float_parts", saved.integer ? Json(saved.integer->float_parts()) : Json()},
                  {"seed", experiment.options.seed},
                  {"epochs", trainer.epochs()},
                  {"steps", trainer.steps()},
                  {"train_examples", experiment.data.train.x.size(0)},
                  {"test_examples", experiment.data.test.x.size(0)},
                  {"held_out", experiment.data.held_out},
                  {"data_checksum", experiment.checksum}});
  write_json(folder.path(summary_file), summary);
}

nn::Named<std::string> read_results(const std::string& summary_path) {
  try {
    return facts_of(read_json(summary_path));
  } catch (const Json::exception& error) {
    throw FileError(fmt::format("cannot read '{}': {}", summary_path, error.what()));
  }
}

void print_fact(const std::string& title, const std::string& text) {
  fmt::print("{:<10}{}\n", title, printable(text));
}

}  // namespace command
