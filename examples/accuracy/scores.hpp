#pragma once

#include <string>
#include <vector>

namespace accuracy {

/// The accuracies of one recipe, one for each seed.
struct Scores : std::vector<double> {
  double mean() const;
  /// "92.31 ± 0.08": the mean and, of several, the sample standard deviation.
  std::string text() const;
};

}  // namespace accuracy
