#pragma once

#include <stepgrad/core/support/error.hpp>

namespace command {

// A run's files. The summary is written last, and so marks a finished run.
inline constexpr const char *config_file = "config.json", *metrics_file = "metrics.jsonl",
                            *checkpoint_file = "checkpoint.safetensors",
                            *weights_file = "weights.safetensors",
                            *model_file = "model.safetensors", *report_file = "report.html",
                            *summary_file = "summary.json";

/// The file `name` of a run's folder. A path that is not a folder comes back as it is.
std::string file_of(const std::string& run_or_file, const char* name);

/// Another process is working in the folder.
struct FolderInUse : stepgrad::Error {
  using Error::Error;
};

class RunFolder {
 public:
  explicit RunFolder(std::string folder) : folder_(std::move(folder)) {}
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  std::string path(const char* name) const { return folder_ + "/" + name; }
  bool has(const char* name) const;
  /// Whether it has any of a run's files.
  bool is_used() const;

  /// Makes the folder, and keeps other processes out of it for as long as this object lives.
  void claim();
  /// Removes a run's files, and nothing else.
  void clear() const;

 private:
  std::string folder_;
  int lock_ = -1;
};

}  // namespace command
