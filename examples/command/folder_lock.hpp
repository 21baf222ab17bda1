#pragma once

#include <stepgrad/core/support/error.hpp>

namespace command {

/// Another process is working in the folder.
struct FolderInUse : stepgrad::Error {
  using Error::Error;
};

/// Makes a folder, and keeps other processes out of it for as long as this object lives.
class FolderLock {
 public:
  explicit FolderLock(const std::string& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_;
};

}  // namespace command
