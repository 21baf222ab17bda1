#include "command/run_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <stepgrad/core/support/check.hpp>

namespace command {

using namespace stepgrad;
namespace fs = std::filesystem;

namespace {

// In the order of removal: a folder that is half cleared must not look finished or resumable.
constexpr std::array run_files{summary_file, checkpoint_file, model_file, weights_file,
                               report_file,  metrics_file,    config_file};

}  // namespace

std::string file_of(const std::string& run_or_file, const char* name) {
  if (!fs::is_directory(run_or_file)) return run_or_file;
  const RunFolder folder(run_or_file);
  STEPGRAD_CHECK(folder.has(name) || !folder.has(config_file), FileError,
                 "the run in '{0}' is not finished; go on with: stepgrad train --resume --out {0}",
                 run_or_file);
  STEPGRAD_CHECK(folder.has(name), FileError, "'{}' has no {}; expected the --out folder of a run",
                 run_or_file, name);
  return folder.path(name);
}

RunFolder::~RunFolder() {
  if (lock_ >= 0) close(lock_);
}

bool RunFolder::has(const char* name) const { return access(path(name).c_str(), F_OK) == 0; }

bool RunFolder::is_used() const {
  return std::any_of(run_files.begin(), run_files.end(),
                     [&](const char* name) { return has(name); });
}

void RunFolder::claim() {
  if (lock_ >= 0) return;
  std::error_code error;
  fs::create_directories(folder_, error);
  STEPGRAD_CHECK(!error, FileError, "cannot make the folder '{}': {}", folder_, error.message());
  lock_ = open(path(".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  STEPGRAD_CHECK(lock_ >= 0, FileError, "cannot write in '{}': {}", folder_, std::strerror(errno));
  // The system lifts the lock however the process ends. Some cluster file systems have no locks.
  STEPGRAD_CHECK(flock(lock_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK, FolderInUse,
                 "another process is working in '{}'", folder_);
  for (const auto& entry : fs::directory_iterator(folder_)) {  // What a kill left half written.
    const std::string name = entry.path().filename().string();
    if (name.starts_with(".stepgrad-") && name.ends_with(".tmp")) fs::remove(entry);
  }
}

void RunFolder::clear() const {
  for (const char* name : run_files) fs::remove(path(name));
}

}  // namespace command
