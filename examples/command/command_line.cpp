#include <CLI/CLI.hpp>
#include <stepgrad/core/support/error.hpp>

#include "command/flags.hpp"

namespace command {
namespace {

std::string placeholder(const Flag& flag) {
  if (flag.is_path) return "PATH";
  if (std::holds_alternative<Words*>(flag.value)) return "LIST";
  if (std::holds_alternative<std::string*>(flag.value)) return "TEXT";
  return std::holds_alternative<double*>(flag.value) ? "X" : "N";
}

/// With the choices and the default, in lines that fit beside the flags' names.
std::string help_text(const Flag& flag) {
  constexpr size_t width = 68;
  std::string text = flag.help;
  if (!flag.choices.empty()) text += ": " + CLI::detail::join(flag.choices, ", ");
  const Words value = words_of(flag);
  if (!value.empty() && !std::holds_alternative<bool*>(flag.value))
    text += " [" + CLI::detail::join(value, ",") + "]";
  for (size_t start = 0; text.size() - start > width;) {
    const size_t space = text.rfind(' ', start + width);
    if (space == std::string::npos || space < start) break;
    text[space] = '\n';
    start = space + 1;
  }
  return text;
}

CLI::Option* add(CLI::App& app, const Flag& flag) {
  std::string names = "--" + flag.name;
  const std::string help = help_text(flag);
  if (std::holds_alternative<bool*>(flag.value)) return app.add_flag(names, help)->take_last();
  if (flag.positional) names += "," + flag.name;
  CLI::Option* option = app.add_option(names, CLI::callback_t(), help);
  option->option_text(placeholder(flag))->required(flag.required);
  if (!std::holds_alternative<Words*>(flag.value)) return option->take_last();
  return option->expected(1, -1)->allow_extra_args()->take_all();
}

}  // namespace

Given Invocation::parse(const Flags& flags) const {
  CLI::App app(description, "stepgrad " + verb);
  app.footer("Example:\n  " + example);
  std::vector<CLI::Option*> options;
  for (const Flag& flag : flags) options.push_back(add(app, flag)->group(flag.group));
  try {
    app.parse(Words(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp& request) {
    std::exit(app.exit(request));
  } catch (const CLI::ParseError& error) {
    throw stepgrad::ValueError(std::string(error.what()) + "; see stepgrad " + verb + " --help");
  }
  Given given;
  for (size_t i = 0; i < flags.size(); ++i) {
    if (options[i]->count() > 0) given[flags[i].name] = options[i]->reduced_results();
  }
  return given;
}

}  // namespace command
