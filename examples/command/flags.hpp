#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

// One description of each option serves the command line, configuration files and the help.
namespace command {

using Words = std::vector<std::string>;

struct Flag {
  std::string name;  ///< Without dashes.
  std::variant<std::string*, int64_t*, std::optional<int64_t>*, double*, bool*, Words*> value;
  std::string help;
  double least = 0, most = 1e15;  ///< For a number.
  Words choices{};
  bool positional = false;  ///< It may also be given without its name.
  bool is_path = false, required = false;
  std::string group{};  ///< The heading in the help.
};

struct Flags : std::vector<Flag> {
  Flags() = default;
  Flags(const std::string& group, std::initializer_list<Flag> flags);
  Flags operator+(const Flags& more) const;
};

/// Values as text, by the flag's name. `merge` adds those that are not there yet.
using Given = std::map<std::string, Words>;

/// Sets the variables of the flags that were given, and passes over other names.
void assign(const Given& given, const Flags& flags);
/// The flag's present value, as it would be given. Empty if it has none.
Words words_of(const Flag& flag);

/// It throws unless all of `text` is a whole number. `flag` is named in the error.
int64_t parse_integer(const std::string& flag, const std::string& text);
/// Each word, split at `separator`.
Words split_words(const Words& words, char separator = ',');

/// One use of the program, such as `stepgrad train ...`.
struct Invocation {
  std::string program, verb, description, example;
  Words arguments;

  /// Ends the program after `--help`.
  Given parse(const Flags& flags) const;
};

}  // namespace command
