#include <fstream>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/export/c_files.hpp>

namespace stepgrad::quant {

void write_c_files(const std::vector<FileContents>& files) {
  for (const FileContents& file : files) {
    std::string first_line;
    if (!std::getline(std::ifstream(file.path), first_line)) continue;
    STEPGRAD_CHECK(first_line.find("exported by stepgrad") != std::string::npos, FileError,
                   "'{}' exists and is not an earlier export; remove it, or choose another name",
                   file.path);
  }
  write_files_atomically(files);
}

}  // namespace stepgrad::quant
