#include "command/options.hpp"

#include <algorithm>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/support/check.hpp>

#include "command/models.hpp"
#include "command/quantization.hpp"

namespace command {

using namespace stepgrad;

namespace {

const Words& task_names() {
  static const Words names{"auto", "classification", "regression"};
  return names;
}

template <class Enum>
Enum named(const Words& names, const std::string& name) {
  const auto found = std::find(names.begin(), names.end(), name);
  STEPGRAD_CHECK(found != names.end(), ValueError, "got {}, expected one of {}", in_quotes(name),
                 in_quotes(names));
  return static_cast<Enum>(found - names.begin());
}

Flag choice(const char* name, std::string& value, const char* help, const Words& choices) {
  return {.name = name, .value = &value, .help = help, .choices = choices};
}

Flag path_flag(const char* name, std::string& value, const char* help) {
  return {.name = name, .value = &value, .help = help, .is_path = true};
}

}  // namespace

const Words& scaling_names() {
  static const Words names{"auto", "standard", "pixels", "pcm", "none", "tokens"};
  return names;
}

nn::Scaling scaling_named(const std::string& name) {
  return named<nn::Scaling>(scaling_names(), name);
}

Flags TableFlags::flags() {
  return {"Tables",
          {{"separator", &separator, "One character, or 'tab'; found from the file by default"},
           {"decimal", &decimal, "'.' or ','; found from the file by default"},
           {"encoding", &encoding, "Of a file without a byte-order mark"},
           {"header", &header, "The first line holds column names, even if they are numbers"},
           {"no-header", &no_header, "The first line is data; name columns by position, from 1"},
           {"skip-lines", &skip_lines, "Lines to pass over, for a title as wide as the table"}}};
}

TableOptions TableFlags::options() const {
  const auto character = [](const char* flag, const std::string& text) -> std::optional<char> {
    if (text == "tab" || text == "\\t") return '\t';
    STEPGRAD_CHECK(text.size() <= 1, ValueError, "--{}: got {}, expected one character", flag,
                   in_quotes(text));
    return text.empty() ? std::nullopt : std::optional(text[0]);
  };
  STEPGRAD_CHECK(!header || !no_header, ValueError, "got both --header and --no-header");
  return {.separator = character("separator", separator),
          .decimal = character("decimal", decimal),
          .encoding = encoding,
          .header = header || no_header ? std::optional(header) : std::nullopt,
          .skip_lines = skip_lines};
}

Flags DataFlags::flags() {
  return Flags("Data",
               {path_flag("data", path,
                          "A CSV or TSV table, or a folder of IDX files, .npy arrays or tables"),
                {"label", &labels,
                 "The column or columns to predict; for one array, the labels' file"},
                {"ignore", &ignored, "Columns that are not inputs"},
                path_flag("test", test, "A test set, if the data has none"),
                {"holdout", &holdout, "The share held out where there is no test set", 0, 1},
                {"split-seed", &split_seed, "Decides which examples are held out"},
                {"validation", &validation,
                 "Hold examples out anyway, and leave the test set unread"},
                choice("task", task, "What the labels are for", task_names()),
                choice("scaling", scaling, "Of the inputs", scaling_names()),
                {"shape", &shape, "Of one example, channels first, such as 1,28,28"}}) +
         table.flags();
}

nn::DatasetOptions DataFlags::options() const {
  Shape sizes;
  for (const std::string& size : split_words(split_words(shape), 'x'))
    sizes.push_back(parse_integer("shape", size));
  return {.label = labels,
          .ignore = split_words(ignored),
          .test = test,
          .holdout = holdout,
          .split_seed = static_cast<uint64_t>(split_seed),
          .validation = validation,
          .table = table.options(),
          .fit = {.task = named<nn::Task>(task_names(), task),
                  .scaling = scaling_named(scaling),
                  .shape = sizes}};
}

Flags QuantizationFlags::flags() {
  return {
      "Quantization",
      {{"weight-bits", &weight_bits, "1 to 16, or 32 for float", 1, 32},
       {"activation-bits", &activation_bits, "1 to 16, or 32 for float", 1, 32},
       {"input-bits", &input_bits, "By default the activations' width, but at least 8", 1, 32},
       {"layer-bits", &layer_bits, "Other widths for some layers, as PATTERN=8 or PATTERN=w8a4"},
       choice("method", method, "See 'stepgrad methods'", method_choices()),
       choice("observer", observer, "Sets activation grids in place of the method",
              observer_choices()),
       {"group-size", &group_size, "A scale for each so many weights, in place of the method", 1},
       {"max-bytes", &max_bytes, "Choose each layer's weight width so that the model file fits", 1},
       {"equalize", &equalize, "Even out the channels of trained weights first"},
       {"adaround", &adaround, "Learn whether to round each trained weight up or down"},
       {"reestimate-batch-norm", &reestimate_batch_norm, "Measure its statistics anew at the end"},
       {"calibration-examples", &calibration_examples, "Training examples to calibrate on", 2}}};
}

bool QuantizationFlags::is_float() const {
  return weight_bits == quant::unquantized && activation_bits == quant::unquantized &&
         layer_bits.empty() && !max_bytes;
}

std::string to_text(const QuantizationFlags& flags) {
  if (flags.is_float()) return "float";
  const std::string weights =
      flags.max_bytes ? "mixed weights, " : fmt::format("W{}", flags.weight_bits);
  return fmt::format("{}A{} ({})", weights, flags.activation_bits, flags.method);
}

Flags TrainingFlags::flags() {
  return {"Training",
          {{"epochs", &epochs, "By default 5, or up to 200 for small data", 0, 1e6},
           {"batch-size", &batch_size, "Examples in a step", 1},
           {"lr", &lr, "The learning rate at its peak", 0, 1e38},
           choice("optimizer", optimizer, "SGD has momentum 0.9", {"adam", "adamw", "sgd"}),
           choice("schedule", schedule, "Of the learning rate", {"cosine", "linear", "constant"}),
           {"warmup-steps", &warmup_steps, "Steps in which the rate climbs"},
           {"weight-decay", &weight_decay, "Never applied to scales"},
           {"clip-grad-norm", &clip_grad_norm, "The gradient's largest norm; 0 is no limit"},
           {"penalty-weight", &penalty_weight,
            "Multiplies a method's own loss, such as diffq's on size"},
           {"label-smoothing", &label_smoothing, "For classification", 0, 1},
           {"shift", &shift, "Move each image by up to this many pixels, at random", 0, 1024},
           {"flip", &flip, "Mirror half of the images, at random"},
           path_flag("teacher", teacher, "Distil from this run"),
           {"teacher-share", &teacher_share, "Its share of the loss", 0, 1},
           {"temperature", &temperature, "Softens its probabilities", 0.01, 1000}}};
}

Flags RunOptions::model_flags() {
  return {"Model",
          {{"model", &model, model_help()},
           path_flag("init", init, "Start from the weights of this run or safetensors file"),
           {"seed", &seed, "Of the initial weights and the shuffles", 0, 1e19}}};
}

Flags RunControl::flags() {
  return {"Run",
          {path_flag("out", out, "The folder for the results"),
           path_flag("config", config,
                     "Options from a JSON file, such as a run's config.json; flags win"),
           {"resume", &resume, "Go on with the run in --out, or start it if there is none"},
           {"overwrite", &overwrite, "Replace the run in --out, once this one is finished"},
           {"checkpoint-seconds", &checkpoint_seconds, "The longest time between checkpoints"},
           {"threads", &threads, "By default all cores; it does not change the result", 1, 1024}}};
}

}  // namespace command
