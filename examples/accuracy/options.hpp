#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace accuracy {

struct Options {
  std::string figure;
  std::string data;  ///< Empty if not given.
  std::string output = ".";
  std::vector<uint64_t> seeds{0, 1, 2};
  std::optional<int64_t> epochs;
  bool validation = false;
};

/// Exits after printing the help, or what is wrong with the flags.
Options parse_options(int argc, char** argv, const std::vector<std::string>& figures);

}  // namespace accuracy
