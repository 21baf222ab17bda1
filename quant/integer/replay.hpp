#pragma once

#include <stepgrad/quant/integer/program.hpp>

namespace stepgrad::quant::integer {

bool can_replay(const std::string& name);

/// Runs a recorded op again by its name. `shape` is that of its result, which for a reshape may
/// differ from the recorded one by the batch size.
Tensor replay(const std::string& name, const std::vector<Tensor>& inputs,
              const Attributes& attributes, const Shape& shape);

/// The options of a recorded convolution or pooling.
ConvOptions convolution_options(const Attributes& attributes);
Pooling pooling_of(const Attributes& attributes);

}  // namespace stepgrad::quant::integer
