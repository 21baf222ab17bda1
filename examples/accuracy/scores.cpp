#include "accuracy/scores.hpp"

#include <fmt/format.h>

#include <stepgrad/core.hpp>

namespace accuracy {

using namespace stepgrad;

double Scores::mean() const { return stepgrad::mean(tensor<double>(*this)).item(); }

std::string Scores::text() const {
  if (size() == 1) return fmt::format("{:.2f}", mean());
  return fmt::format("{:.2f} ± {:.2f}", mean(), stddev(tensor<double>(*this)).item());
}

}  // namespace accuracy
