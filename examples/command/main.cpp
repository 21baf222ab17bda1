// The stepgrad command: experiments from a shell. docs/command.md is its manual.
#include <cstdio>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/support/check.hpp>

#include "command/interrupt.hpp"
#include "command/messages.hpp"
#include "command/verbs.hpp"

namespace {

using namespace command;

struct Verb {
  const char* name;
  void (*run)(const Invocation&);
  const char *description, *example;
};

constexpr Verb verbs[] = {
    {"train", train, "Train a model with quantization, and save it as integers",
     "--data iris.csv --label species --weight-bits 4 --activation-bits 4 --out runs/iris"},
    {"quantize", quantize, "Quantize a trained model, without training it again",
     "runs/float --weight-bits 3 --adaround --out runs/w3"},
    {"sweep", sweep, "Train at several widths, methods and seeds, and compare them",
     "--data iris.csv --label species --bits 32,8,4,2 --seeds 0,1,2 --out runs/sweep"},
    {"eval", eval, "Score a saved model", "runs/iris more_flowers.csv"},
    {"predict", predict, "Predict from raw rows or arrays, and print CSV",
     "runs/iris new_flowers.csv"},
    {"inspect", inspect, "Show a saved model's results, scaling and layers", "runs/iris"},
    {"export", export_model, "Write a saved model as C, ONNX or Graphviz",
     "runs/iris --out iris.c"},
    {"methods", list_methods, "List the quantization methods", ""},
};

void print_usage() {
  fmt::print("Quantization-aware training from a shell.\nUsage: stepgrad COMMAND [OPTIONS]\n\n");
  for (const Verb& verb : verbs) fmt::print("  {:<10}{}\n", verb.name, verb.description);
  fmt::print(
      "\n'stepgrad COMMAND --help' lists a command's options. To start:\n  stepgrad train {}\n",
      verbs[0].example);
}

void dispatch(const std::string& program, Words arguments) {
  STEPGRAD_CHECK(!arguments.empty(), stepgrad::ValueError, "no command given; see stepgrad --help");
  if (arguments[0] == "help" && arguments.size() > 1) arguments = {arguments[1], "--help"};
  const std::string& name = arguments[0];
  if (name == "--help" || name == "-h" || name == "help") return print_usage();
  if (name == "--version") return fmt::print("stepgrad {}\n", STEPGRAD_VERSION);
  std::string names;
  for (const Verb& verb : verbs) {
    names += (names.empty() ? "" : ", ") + std::string(verb.name);
    if (name != verb.name) continue;
    return verb.run({program, name, verb.description, "stepgrad " + name + " " + verb.example,
                     Words(arguments.begin() + 1, arguments.end())});
  }
  throw stepgrad::ValueError(
      fmt::format("got the command {}, expected one of {}", stepgrad::in_quotes(name), names));
}

/// As one line, though some of the library's errors are lists.
int fail(const char* message, int status) {
  std::string line;
  for (const std::string& part : split_words({message}, '\n')) {
    if (!line.empty()) line += line.ends_with(':') ? " " : "; ";
    line += part.substr(std::min(part.find_first_not_of(' '), part.size()));
  }
  print_message(line);
  return status;
}

}  // namespace

int main(int argc, char** argv) try {
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);  // So that a log shows each epoch as it ends.
  dispatch(argv[0], Words(argv + 1, argv + argc));
  STEPGRAD_CHECK(std::fflush(stdout) == 0 && std::ferror(stdout) == 0, stepgrad::FileError,
                 "cannot write to standard output");
} catch (const Interrupted& stop) {
  return fail(stop.what(), 128 + stop.signal);
} catch (const std::exception& error) {
  return fail(error.what(), 1);
}
