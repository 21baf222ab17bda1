#include "command/run_folder.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <stepgrad/core/support/check.hpp>

namespace command {

using namespace stepgrad;
namespace fs = std::filesystem;

namespace {

// In the order of moving: the summary last, as it marks a finished run.
constexpr std::array run_files{checkpoint_file, model_file,  weights_file, report_file,
                               metrics_file,    config_file, summary_file};

}  // namespace

std::string file_of(const std::string& run_or_file, const char* name) {
  if (!fs::is_directory(run_or_file)) return run_or_file;
  const RunFolder folder(run_or_file);
  STEPGRAD_CHECK((folder.has(name) || !folder.has(config_file)) && !folder.is_half_replaced(),
                 FileError,
                 "the run in '{0}' is not finished; go on with: stepgrad train --resume --out {0}",
                 run_or_file);
  STEPGRAD_CHECK(folder.has(name), FileError, "'{}' has no {}; expected the --out folder of a run",
                 run_or_file, name);
  return folder.path(name);
}

bool RunFolder::has(const char* name) const { return access(path(name).c_str(), F_OK) == 0; }

bool RunFolder::is_used() const {
  return std::any_of(run_files.begin(), run_files.end(),
                     [&](const char* name) { return has(name); });
}

bool RunFolder::is_finished() const { return has(summary_file) && !replacement().has(config_file); }

RunFolder RunFolder::latest() const {
  return replacement().has(config_file) ? replacement() : *this;
}

bool RunFolder::is_half_replaced() const { return replacement().has(summary_file); }

void RunFolder::discard_replacement() const {
  fs::remove(replacement().path(config_file));  // First, so that what a kill leaves is not resumed.
  fs::remove_all(replacement().folder_);
}

RunFolder RunFolder::begin_replacement() const {
  discard_replacement();
  fs::create_directory(replacement().folder_);
  return replacement();
}

void RunFolder::finish_replacement() const {
  if (!is_half_replaced()) return;
  const RunFolder next = replacement();
  fs::remove(path(summary_file));
  for (const char* name : run_files) {
    if (next.has(name)) fs::rename(next.path(name), path(name));
  }
  fs::remove_all(next.folder_);
}

}  // namespace command
