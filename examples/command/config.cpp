#include "command/config.hpp"

#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/support/check.hpp>

#include "command/json_file.hpp"

namespace command {

using namespace stepgrad;

Given read_config(const std::string& path, const Flags& flags) {
  Json json = read_json(path);
  json.erase("version");
  Given given;
  for (const auto& item : json.items()) {
    std::string name = item.key();
    std::replace(name.begin(), name.end(), '_', '-');
    STEPGRAD_CHECK(
        std::any_of(flags.begin(), flags.end(), [&](const Flag& f) { return f.name == name; }),
        FileError, "'{}' sets {}, which is not an option; see --help", path, in_quotes(name));
    for (const Json& value : item.value())  // Null has no items, and a single value has itself.
      given[name].push_back(value.is_string() ? value.get<std::string>() : dump_json(value));
  }
  return given;
}

void write_config(const std::string& path, const Flags& flags) {
  Json json = versioned_json();
  for (const Flag& flag : flags) {
    const Words words = words_of(flag);
    if (words.empty()) continue;
    json[flag.name] = std::holds_alternative<Words*>(flag.value)         ? Json(words)
                      : std::holds_alternative<std::string*>(flag.value) ? Json(words[0])
                                                                         : Json::parse(words[0]);
  }
  write_json(path, json);
}

}  // namespace command
