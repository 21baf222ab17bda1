#pragma once

#include "zoo/models.hpp"

namespace stepgrad::zoo {

/// A model from a list such as "conv:16,bn,relu,pool,linear:64,relu". Input sizes follow from the
/// problem. A Linear layer to its outputs is added, unless the list ends in one.
nn::Sequential from_layer_list(std::string_view list, const Problem& problem);

/// "conv:CHANNELS[:KERNEL[:STRIDE]], linear:WIDTH" and so on.
std::string layer_list_words();

}  // namespace stepgrad::zoo
