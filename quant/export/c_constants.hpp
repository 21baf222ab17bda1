#pragma once

#include <stepgrad/quant/export/c_unit.hpp>
#include <stepgrad/quant/integer/program.hpp>

// The constants that several kinds of layer have. Each function defines them in the unit, adds the
// kernels that read them, and gives a pointer to them.
namespace stepgrad::quant::c {

std::string define_rounding(Unit& unit, const integer::Requantization& requantization,
                            const integer::Value& output);

/// Packs `bytes`, which are those of `weight` in the order that the kernel wants.
std::string define_weights(Unit& unit, const Codes& weight, const Tensor& bytes);
/// The fastest dot product for weights of that width.
std::string choose_dot(Unit& unit, const Codes& weight);

enum class Windows { sliding, transposed, adaptive };
/// The shapes have one entry for each spatial axis.
struct Sweep {
  Windows windows;
  Shape kernel, stride, padding, dilation;
};
Sweep sweep_of(const integer::Pooling& pooling, int axes);
std::string define_geometry(Unit& unit, const Sweep& sweep, const Shape& input,
                            const Shape& output);

}  // namespace stepgrad::quant::c
