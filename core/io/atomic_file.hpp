#pragma once

#include <string>
#include <string_view>

namespace stepgrad {

/// Writes beside `path`, and puts the result in its place on `commit`. Whatever fails, even the
/// power, `path` holds its old contents or all of the new ones.
class AtomicFile {
 public:
  explicit AtomicFile(const std::string& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  /// Discards what was not committed.
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  void check(bool succeeded) const;

  std::string path_, temporary_;
  int descriptor_ = -1;
};

void write_file_atomically(const std::string& path, std::string_view bytes);

}  // namespace stepgrad
