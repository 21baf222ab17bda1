#pragma once

#include <nlohmann/json.hpp>

// The JSON that a run stores. Each object has the key "version".
namespace command {

using Json = nlohmann::ordered_json;

inline constexpr int json_version = 1;

/// An object, perhaps with comments. If it states a version, that must be ours. `name` is for
/// errors.
Json parse_json(const std::string& text, const std::string& name);
Json read_json(const std::string& path);

/// An object with nothing but the version.
Json versioned_json();
/// On one line, unless it is to be indented.
std::string dump_json(const Json& json, int indent = -1);
void write_json(const std::string& path, const Json& json);

}  // namespace command
