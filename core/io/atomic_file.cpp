#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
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

/// Hidden, and short enough to be a file's name.
std::string temporary_for(const std::string& path, int attempt) {
  return fmt::format("{}.{}.stepgrad-{}.tmp", folder_of(path),
                     path.substr(path.rfind('/') + 1, 200), attempt);
}

bool still_names(const std::string& path, int descriptor) {
  struct stat named {
  }, opened{};
  return lstat(path.c_str(), &named) == 0 && fstat(descriptor, &opened) == 0 &&
         named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

/// A writer locks its temporary file, and the system lifts the lock however the writer ends.
void remove_if_abandoned(const std::string& path) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return;
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && still_names(path, descriptor))
    unlink(path.c_str());
  close(descriptor);
}

/// False if another writer has just taken the new file for abandoned. Without locks, none can.
bool hold(const std::string& path, int descriptor) {
  return (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
         still_names(path, descriptor);
}

}  // namespace

AtomicFile::AtomicFile(const std::string& path) : path_(follow_links(path)) {
  struct stat old {};
  const bool exists = stat(path_.c_str(), &old) == 0;
  STEPGRAD_CHECK(!path.empty() && (!exists || S_ISREG(old.st_mode)), FileError,
                 "cannot write '{}': expected the name of an ordinary file", path);
  if (exists) check(access(path_.c_str(), W_OK) == 0);

  for (int attempt = 0;; ++attempt) {
    temporary_ = temporary_for(path_, attempt);
    remove_if_abandoned(temporary_);
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    check(descriptor_ >= 0 || errno == EEXIST);
    if (descriptor_ < 0) continue;
    if (hold(temporary_, descriptor_)) break;
    close(descriptor_);
  }
  if (exists) fchmod(descriptor_, old.st_mode & 0777U);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
  close(descriptor_);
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

void AtomicFile::sync() { check(fsync(descriptor_) == 0); }

void AtomicFile::commit() {
  sync();
  check(std::rename(temporary_.c_str(), path_.c_str()) == 0);
  temporary_.clear();
  // Makes the new name last too. Not every file system can, and the file is whole either way.
  const int folder = open(folder_of(path_).c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

void write_file_atomically(const std::string& path, std::string_view bytes) {
  write_files_atomically({{path, bytes}});
}

void write_files_atomically(const std::vector<FileContents>& files) {
  std::deque<AtomicFile> written;
  for (const auto& [path, bytes] : files) {
    written.emplace_back(path).write(bytes);
    written.back().sync();
  }
  for (AtomicFile& file : written) file.commit();
}

}  // namespace stepgrad
