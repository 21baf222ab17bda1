#pragma once

#include "accuracy/training.hpp"

namespace accuracy {

enum class Images { mnist, fashion_mnist };
/// How far a figure goes: to its accuracy, to exported C, or to a comparison of methods.
enum class Outcome { accuracy, c_files, plot, research_table };

struct Figure {
  std::string name;
  Images images;
  Recipe recipe;
  Outcome outcome = Outcome::accuracy;
};

const std::vector<Figure>& figures();

}  // namespace accuracy
