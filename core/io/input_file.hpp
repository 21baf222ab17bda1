#pragma once

#include <cstdint>
#include <new>
#include <stepgrad/core/support/error.hpp>
#include <string>

namespace stepgrad {

/// An ordinary file, open for reading. Its size is known, so readers can check what it claims.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  int64_t size() const { return size_; }
  /// Reads exactly `bytes`, or throws.
  void read(int64_t offset, void* destination, int64_t bytes) const;

 private:
  std::string path_;
  int descriptor_;
  int64_t size_ = 0;
};

/// Calls `read`, and puts the file's name before any error.
template <class Read>
auto naming_file(const std::string& name, Read read) try {
  return read();
} catch (Error& error) {
  error.locate("cannot read '" + name + "'");
  throw;
} catch (const std::bad_alloc&) {
  throw FileError("cannot read '" + name + "': it does not fit in memory");
}

}  // namespace stepgrad
