#include "command/messages.hpp"

#include <cstdio>
#include <set>
#include <stepgrad/core/io/text.hpp>

namespace command {

void print_message(std::string line) {
  constexpr std::string_view option = "the option ";
  for (size_t at = 0; (at = line.find(option, at)) != std::string::npos;)
    line.replace(at, option.size(), "--");
  std::fprintf(stderr, "stepgrad: %s\n", stepgrad::printable(line).c_str());
}

void print_note(const std::string& note) {
  static std::set<std::string> printed;
  if (printed.insert(note).second) print_message("note: " + note);
}

}  // namespace command
