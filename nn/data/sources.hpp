#pragma once

#include <string>

// Which files hold a dataset.
namespace stepgrad::nn {

enum class DataFormat { table, npy, idx };

/// By the file's name. What is neither npy nor IDX counts as a table.
DataFormat data_format(const std::string& path);

/// The paths of one split. Either may be empty, and a table holds its own labels.
struct Source {
  std::string inputs, labels;
};

struct Sources {
  Source train, test;
};

/// A file is the training inputs. In a folder, the words in each file's name say what it holds:
/// "x_train.npy", "t10k-labels-idx1-ubyte.gz", "test.csv". It throws if it finds no inputs.
Sources find_sources(const std::string& path);

}  // namespace stepgrad::nn
