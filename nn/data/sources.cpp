#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/data/sources.hpp>

namespace stepgrad::nn {
namespace {

namespace fs = std::filesystem;

/// Whether one of `words` is a whole run of letters in the file's name.
bool name_has(const fs::path& path, std::initializer_list<std::string_view> words) {
  std::string name = " " + lower_case(path.filename().string()) + " ";
  std::replace_if(
      name.begin(), name.end(), [](char c) { return c < 'a' || c > 'z'; }, ' ');
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) {
    return name.find(fmt::format(" {} ", word)) != std::string::npos;
  });
}

std::optional<DataFormat> stated_format(const fs::path& path) {
  const std::string extension = lower_case(path.extension().string());
  if (extension == ".csv" || extension == ".tsv") return DataFormat::table;
  if (extension == ".npy") return DataFormat::npy;
  if (name_has(path, {"idx", "ubyte"})) return DataFormat::idx;
  return {};
}

/// The place in `sources` for a file of a folder, or null if its name says too little.
std::string* place_for(const fs::path& path, Sources& sources) {
  const std::optional<DataFormat> format = stated_format(path);
  if (!format || path.filename().string().starts_with('.')) return nullptr;
  if (name_has(path, {"val", "valid", "validation"})) return nullptr;
  const bool test =
      name_has(path, {"test", "testing"}) || path.filename().string().starts_with("t10k");
  Source& split = test ? sources.test : sources.train;
  if (format == DataFormat::table) return &split.inputs;
  if (name_has(path, {"y", "label", "labels", "target", "targets"})) return &split.labels;
  if (name_has(path, {"x", "image", "images", "input", "inputs", "features", "data"}))
    return &split.inputs;
  return nullptr;
}

}  // namespace

DataFormat data_format(const std::string& path) {
  return stated_format(path).value_or(DataFormat::table);
}

Sources find_sources(const std::string& path) {
  std::error_code error;
  STEPGRAD_CHECK(fs::exists(path, error), FileError, "there is no file or folder '{}'", path);
  STEPGRAD_CHECK(!path.ends_with(".npz"), FileError,
                 "'{}' is an archive; unzip it into a folder, and give that folder", path);
  if (!fs::is_directory(path, error)) return {.train = {.inputs = path}};
  std::set<std::string> files;
  for (const auto& entry : fs::directory_iterator(path, error)) {
    if (entry.is_regular_file(error)) files.insert(entry.path().string());
  }

  Sources sources;
  for (const bool tables : {false, true}) {  // Beside arrays, a table is likelier to be notes.
    for (const std::string& file : files) {
      std::string* place = place_for(file, sources);
      if (place == nullptr || tables != (data_format(file) == DataFormat::table)) continue;
      if (file == *place + ".gz") continue;
      STEPGRAD_CHECK(place->empty(), FileError,
                     "'{}' and '{}' seem to hold the same part of the data; give a file, or a "
                     "folder with only one of them",
                     *place, file);
      *place = file;
    }
    if (!sources.train.inputs.empty() || !sources.test.inputs.empty()) return sources;
  }
  throw FileError(
      fmt::format("found no data in '{}'; expected files named like train-images-idx3-ubyte.gz, "
                  "x_train.npy and y_train.npy, or train.csv",
                  path));
}

}  // namespace stepgrad::nn
