#include "command/folder_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <stepgrad/core/support/check.hpp>

namespace command {

using namespace stepgrad;

FolderLock::FolderLock(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  STEPGRAD_CHECK(!error, FileError, "cannot make the folder '{}': {}", folder, error.message());
  descriptor_ = open((folder + "/.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  STEPGRAD_CHECK(descriptor_ >= 0, FileError, "cannot write in '{}': {}", folder,
                 std::strerror(errno));
  // The system lifts the lock however the process ends. Some cluster file systems have no locks.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
  close(descriptor_);
  throw FolderInUse(fmt::format("another process is working in '{}'", folder));
}

FolderLock::~FolderLock() { close(descriptor_); }

}  // namespace command
