#include "command/request.hpp"

#include <fmt/ranges.h>

#include <filesystem>
#include <stepgrad/core/support/check.hpp>

#include "command/config.hpp"
#include "command/quantization.hpp"

namespace command {

using namespace stepgrad;
namespace fs = std::filesystem;

namespace {

std::string absolute_path(const std::string& path) {
  return path.empty() ? path : fs::weakly_canonical(fs::absolute(path)).string();
}

/// The model, and the data unless other data was given, so that the same examples are held out.
Given inherited_from(const std::string& run, const std::string& data_path) {
  RunOptions earlier;
  assign(read_config(file_of(run, config_file), earlier.flags()), earlier.flags());
  Given inherited{{"model", {earlier.model}}};
  if (!data_path.empty() && absolute_path(data_path) != earlier.data.path) return inherited;
  for (const Flag& flag : earlier.data.flags()) {
    if (const Words words = words_of(flag); !words.empty()) inherited[flag.name] = words;
  }
  return inherited;
}

void check_request(const RunOptions& options, const RunControl& control) {
  const QuantizationFlags& flags = options.quantization;
  STEPGRAD_CHECK(!options.data.path.empty(), ValueError, "{}--data is missing; see --help",
                 control.resume ? "'" + control.out + "' has no run to resume, and " : "");
  STEPGRAD_CHECK(!control.resume || !control.overwrite, ValueError,
                 "got both --resume and --overwrite");
  const std::string out = absolute_path(control.out);
  for (const fs::path source : {options.init, options.training.teacher}) {
    STEPGRAD_CHECK(source != out && (source.parent_path() != out || fs::is_directory(source)),
                   ValueError, "--out is the run that this one learns from; give another folder");
  }
  parse_widths("weight-bits", std::to_string(flags.weight_bits));
  parse_widths("activation-bits", std::to_string(flags.activation_bits));

  const char* needs_weights = flags.equalize                 ? "--equalize"
                              : flags.adaround               ? "--adaround"
                              : flags.max_bytes              ? "--max-bytes"
                              : options.training.epochs == 0 ? "--epochs 0"
                                                             : nullptr;
  STEPGRAD_CHECK(needs_weights == nullptr || !options.init.empty(), ValueError,
                 "{} needs trained weights; give a float run as --init", needs_weights);
  const bool needs_grids = flags.adaround || flags.max_bytes || flags.group_size ||
                           flags.input_bits || !flags.observer.empty() || !flags.layer_bits.empty();
  STEPGRAD_CHECK(!needs_grids || flags.method != uniform_method, ValueError,
                 "--method uniform takes --weight-bits, and no other widths or grids");
}

}  // namespace

Given with_config_file(Given given, const Flags& flags) {
  if (given.contains("config")) given.merge(read_config(given["config"].at(0), flags));
  return given;
}

Request make_request(Given given) {
  Request request;
  auto& [options, control] = request;
  const Flags flags = options.flags();
  assign(given, flags + control.flags());
  STEPGRAD_CHECK(!control.out.empty(), ValueError, "--out is missing: the folder for the results");
  STEPGRAD_CHECK(options.init.empty() || control.resume || fs::exists(options.init), FileError,
                 "'{}' does not exist; expected a run folder or a file of weights", options.init);
  // A file of a finished run stands for that run, which also knows its model and its scaling.
  if (const fs::path init = absolute_path(options.init);
      (init.filename() == model_file || init.filename() == weights_file) &&
      RunFolder(init.parent_path()).has(summary_file))
    given["init"] = {options.init = init.parent_path()};
  if (const RunFolder folder = RunFolder(control.out).latest();
      control.resume && folder.has(config_file))
    given.merge(read_config(folder.path(config_file), flags));
  else if (fs::is_directory(options.init))
    given.merge(inherited_from(options.init, options.data.path));
  assign(given, flags);

  for (const Flag& flag : flags) {
    if (auto* const* path = std::get_if<std::string*>(&flag.value); flag.is_path)
      **path = absolute_path(**path);
  }
  for (std::string& label : options.data.labels) {
    if (nn::data_format(options.data.path) != nn::DataFormat::table && fs::is_regular_file(label))
      label = absolute_path(label);
  }
  if (options.quantization.method == uniform_method)
    options.quantization.activation_bits = quant::unquantized;
  check_request(options, control);
  return request;
}

void check_same_options(const RunFolder& folder, RunOptions options) {
  const std::string config_path = folder.path(config_file);
  RunOptions saved;
  const Flags before = saved.flags(), now = options.flags();
  assign(read_config(config_path, before), before);
  const auto shown = [](const Words& words) {
    return words.empty() ? "unset" : fmt::format("{}", fmt::join(words, ","));
  };
  // The checkpoint tells whether moved data is the same. A finished run has no such test to pass.
  const bool may_move = folder.has(checkpoint_file) && !folder.has(summary_file);
  for (size_t i = 0; i < now.size(); ++i) {
    if (may_move && (now[i].name == "data" || now[i].name == "test")) continue;
    STEPGRAD_CHECK(words_of(before[i]) == words_of(now[i]), ValueError,
                   "--{} is {}, but it was {} in '{}'; use the same options, or another --out",
                   now[i].name, shown(words_of(now[i])), shown(words_of(before[i])), config_path);
  }
}

}  // namespace command
