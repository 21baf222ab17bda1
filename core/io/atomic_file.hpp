#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stepgrad {

/// Writes beside `path`, and puts the result in its place on `commit`. Whatever fails, even the
/// power, `path` holds its old contents or all of the new ones. The temporary file that a killed
/// process leaves is removed by the next write to `path`.
class AtomicFile {
 public:
  explicit AtomicFile(const std::string& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  /// Discards what was not committed.
  ~AtomicFile();

  void write(std::string_view bytes);
  /// Waits for the disk. Some file systems say only now that they are full.
  void sync();
  void commit();

 private:
  void check(bool succeeded) const;

  std::string path_, temporary_;
  int descriptor_ = -1;
};

void write_file_atomically(const std::string& path, std::string_view bytes);

struct FileContents {
  std::string path;
  std::string_view bytes;
};
/// For files that belong together: none is replaced until all are on the disk.
void write_files_atomically(const std::vector<FileContents>& files);

}  // namespace stepgrad
