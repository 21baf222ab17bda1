#include <stepgrad/core/support/check.hpp>

#include "command/results.hpp"
#include "command/run.hpp"
#include "command/verbs.hpp"

namespace command {

using namespace stepgrad;

namespace {

void run_and_report(const Given& given) {
  const Request request = make_request(given);
  carry_out(request, false);
  const RunFolder folder(request.control.out);
  for (const auto& [title, text] : read_results(folder.path(summary_file))) print_fact(title, text);
  print_fact("report", folder.path(report_file));
}

}  // namespace

void train(const Invocation& invocation) {
  Request defaults;
  const Flags flags = defaults.control.flags() + defaults.options.flags();
  run_and_report(with_config_file(invocation.parse(flags), flags));
}

/// A run of no epochs, from trained weights.
void quantize(const Invocation& invocation) {
  Request defaults;
  RunOptions& options = defaults.options;
  Flag run = run_argument(options.init);
  run.help = "The run whose weights to quantize; or a safetensors file, with --model and --data";
  const Flags flags = Flags("Model", {run, options.model_flags()[0]}) + defaults.control.flags() +
                      options.quantization.flags() + options.data.flags();
  Given given = invocation.parse(flags);
  given["init"] = given["run"];
  given["epochs"] = {"0"};
  run_and_report(with_config_file(given, flags + options.flags()));
}

void list_methods(const Invocation& invocation) {
  invocation.parse({});
  for (const auto& [name, description] : described_methods())
    fmt::print("{:<15}{}\n", name, description);
}

}  // namespace command
