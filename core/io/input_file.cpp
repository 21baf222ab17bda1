#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <stepgrad/core/io/input_file.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad {

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  STEPGRAD_CHECK(descriptor_ >= 0, FileError, "cannot read '{}': {}", path_, std::strerror(errno));
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    throw FileError(fmt::format("cannot read '{}': expected an ordinary file", path_));
  }
  size_ = status.st_size;
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::read(int64_t offset, void* destination, int64_t bytes) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t got =
        pread(descriptor_, static_cast<char*>(destination) + done, bytes - done, offset + done);
    if (got < 0 && errno == EINTR) continue;
    STEPGRAD_CHECK(got > 0, FileError, "cannot read '{}': {}", path_,
                   got == 0 ? "it ends early" : std::strerror(errno));
    done += got;
  }
}

}  // namespace stepgrad
