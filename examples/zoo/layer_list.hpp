#pragma once

#include "zoo/models.hpp"

namespace stepgrad::zoo {

/// A list may come from a file, so all of it is held to these before anything is allocated.
struct LayerListLimits {
  int64_t weights = 1 << 27;
  int64_t values = 1 << 26;  ///< In a layer's output, for one example.
};

/// A model from a list such as "conv:16,bn,relu,pool,linear:64,relu". Input sizes follow from the
/// problem. A Linear layer to its outputs is added, unless the list ends in one.
nn::Sequential from_layer_list(std::string_view list, const Problem& problem,
                               LayerListLimits limits = {});

/// "conv:CHANNELS[:KERNEL[:STRIDE]], linear:WIDTH" and so on.
std::string layer_list_words();

}  // namespace stepgrad::zoo
