#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stepgrad/core/io/atomic_file.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {
namespace {

/// So that writing to a symbolic link replaces the file and keeps the link.
std::string follow_links(const std::string& path) {
  std::string resolved(PATH_MAX, '\0');
  return realpath(path.c_str(), resolved.data()) != nullptr ? resolved.c_str() : path;
}

/// With its final slash.
std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

}  // namespace

AtomicFile::AtomicFile(const std::string& path) : path_(follow_links(path)) {
  struct stat old {};
  const bool exists = stat(path_.c_str(), &old) == 0;
  STEPGRAD_CHECK(!path.empty() && (!exists || S_ISREG(old.st_mode)), FileError,
                 "cannot write '{}': expected the name of an ordinary file", path);
  if (exists) check(access(path_.c_str(), W_OK) == 0);

  static std::atomic<int> serial = 0;
  do {
    temporary_ = fmt::format("{}.stepgrad-{}-{}.tmp", folder_of(path_), getpid(), serial++);
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  check(descriptor_ >= 0);
  if (exists) fchmod(descriptor_, old.st_mode & 0777U);
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::check(bool succeeded) const {
  STEPGRAD_CHECK(succeeded, FileError, "cannot write '{}': {}", path_, std::strerror(errno));
}

void AtomicFile::write(std::string_view bytes) {
  STEPGRAD_CHECK(!temporary_.empty(), Error, "cannot write '{}': it is already committed", path_);
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    check(written >= 0 || errno == EINTR);
    if (written > 0) bytes.remove_prefix(written);
  }
}

void AtomicFile::commit() {
  check(fsync(descriptor_) == 0);
  check(std::rename(temporary_.c_str(), path_.c_str()) == 0);
  temporary_.clear();
  // Makes the new name last too. Not every file system can, and the file is whole either way.
  const int folder = open(folder_of(path_).c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

void write_file_atomically(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace stepgrad
