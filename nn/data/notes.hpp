#pragma once

#include <stepgrad/nn/data/schema.hpp>

// What looks wrong with a dataset, but may be meant.
namespace stepgrad::nn {

/// A class with one example is usually a slip, as is "Setosa" beside "setosa".
std::vector<std::string> notes_on_labels(const Examples& examples, const Tensor& classes,
                                         const Schema& schema);

/// A last row of totals, and a column that counts the rows. Files are often sorted by label, and
/// then such a column scores well on held-out rows only.
std::vector<std::string> notes_on_inputs(const Examples& examples);

}  // namespace stepgrad::nn
