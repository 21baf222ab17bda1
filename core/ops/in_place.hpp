#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// Throws unless `source`, if given, may be written into `destination` behind autograd's back.
void check_writable(const char* op, const Tensor& destination, const Tensor& source = {});

}  // namespace stepgrad
