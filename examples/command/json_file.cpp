#include "command/json_file.hpp"

#include <stepgrad/core/io/atomic_file.hpp>
#include <stepgrad/core/io/input_file.hpp>
#include <stepgrad/core/support/check.hpp>

namespace command {

using namespace stepgrad;

Json parse_json(const std::string& text, const std::string& name) {
  constexpr int max_depth = 8, max_keys = 1000;
  int keys = 0;
  const auto within_limits = [&](int depth, Json::parse_event_t event, Json& /*value*/) {
    const bool starts_object = event == Json::parse_event_t::object_start;
    keys += event == Json::parse_event_t::key || starts_object ? 1 : 0;
    STEPGRAD_CHECK(depth <= max_depth && keys <= max_keys, FileError,
                   "cannot read '{}': it is deeper than {} levels, or has more than {} keys", name,
                   max_depth, max_keys);
    return true;
  };
  Json json;
  try {
    json = Json::parse(text, within_limits, true, true);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();  // It starts with an identifier in brackets.
    throw FileError(fmt::format("cannot read '{}' as JSON: {:.300}", name,
                                reason.substr(reason.find(' ') + 1)));
  }
  STEPGRAD_CHECK(json.is_object(), FileError, "cannot read '{}': expected a JSON object", name);
  STEPGRAD_CHECK(!json.contains("version") || json["version"] == json_version, FileError,
                 "cannot read '{}': it has version {:.40}, and this stepgrad reads version {}; use "
                 "the release that wrote it",
                 name, dump_json(json["version"]), json_version);
  return json;
}

Json read_json(const std::string& path) {
  constexpr int64_t max_bytes = 1 << 24;
  const InputFile file(path);
  STEPGRAD_CHECK(file.size() <= max_bytes, FileError,
                 "cannot read '{}': it has {} bytes, expected JSON of at most {}", path,
                 file.size(), max_bytes);
  std::string text(file.size(), ' ');
  file.read(0, text.data(), file.size());
  return parse_json(text, path);
}

Json versioned_json() { return {{"version", json_version}}; }

std::string dump_json(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

void write_json(const std::string& path, const Json& json) {
  write_file_atomically(path, dump_json(json, 2) + "\n");
}

}  // namespace command
