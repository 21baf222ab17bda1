#pragma once

#include <string>
#include <utility>

namespace command {

// A run's files. The summary is written last, and so marks a finished run.
inline constexpr const char *config_file = "config.json", *metrics_file = "metrics.jsonl",
                            *checkpoint_file = "checkpoint.safetensors",
                            *weights_file = "weights.safetensors",
                            *model_file = "model.safetensors", *report_file = "report.html",
                            *summary_file = "summary.json";

/// The file `name` of a run's folder. A path that is not a folder comes back as it is.
std::string file_of(const std::string& run_or_file, const char* name);

/// A run that overwrites another works in a folder within, and takes its place once it is finished.
class RunFolder {
 public:
  explicit RunFolder(std::string folder) : folder_(std::move(folder)) {}

  std::string path(const char* name) const { return folder_ + "/" + name; }
  bool has(const char* name) const;
  /// Whether it has any of a run's files.
  bool is_used() const;
  /// Whether it has a finished run, and none that is to replace it.
  bool is_finished() const;
  /// Whether a finished replacement has yet to move all its files here.
  bool is_half_replaced() const;
  /// The folder of the run that was started last: the replacement's, or this one.
  RunFolder latest() const;

  // These are for the process that holds the folder's lock.
  void discard_replacement() const;
  /// Discards any earlier replacement, and gives the folder for a new one.
  RunFolder begin_replacement() const;
  /// If the replacement is finished, moves its files here. After a kill, it goes on where it was.
  void finish_replacement() const;

 private:
  RunFolder replacement() const { return RunFolder(path(".replacement")); }

  std::string folder_;
};

}  // namespace command
