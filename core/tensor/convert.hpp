#pragma once

#include <stepgrad/core/kernels/convert.hpp>
#include <stepgrad/core/tensor/dtype.hpp>

namespace stepgrad {

Converter converter(DType to, DType from);

/// Runs `convert`, down the columns if the rows are only a few elements long.
void transfer(Converter convert, Transfer job);

}  // namespace stepgrad
