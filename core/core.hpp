#pragma once

#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/io/atomic_file.hpp>
#include <stepgrad/core/io/safetensors.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/error.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/allocator.hpp>
#include <stepgrad/core/tensor/codes.hpp>
#include <stepgrad/core/tensor/float16.hpp>
#include <stepgrad/core/tensor/tensor.hpp>
