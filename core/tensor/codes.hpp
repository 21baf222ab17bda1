#pragma once

#include <stepgrad/core/tensor/tensor.hpp>

namespace stepgrad {

/// A float32 tensor written as bytes: `value = (byte - zero[c]) * scale[c]`, where c is the index
/// along `axis`. Ops that understand this form read the bytes; the floats are made on demand.
struct Codes {
  Tensor bytes;  ///< uint8, none above `top`.
  std::vector<float> scale;
  std::vector<int32_t> zero;  ///< In [0, top].
  std::optional<int> axis;    ///< None if one scale and zero serve the whole tensor.
  int top = 255;
  int stride = 1;  ///< Every byte is a multiple of this, so storing them can take fewer bits.
};

/// The float32 tensor that `codes` stand for. Nothing may write to `codes.bytes` afterwards.
Tensor from_codes(Codes codes);

/// The codes of a tensor made by `from_codes`, or of a view of one, until it is written to.
std::optional<Codes> codes_of(const Tensor& x);

/// The floats, now, in a tensor of their own, so that they are not kept with the codes.
Tensor decode(const Codes& codes);

/// Switches codes and fusion on (the default) or off for this thread. Off, every op makes its
/// floats at once and every product is a float product: slower, and simple to step through.
void set_fusion_enabled(bool enabled);
/// Whether they are on for this thread.
bool is_fusion_enabled();

}  // namespace stepgrad
