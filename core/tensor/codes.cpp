#include <algorithm>
#include <stepgrad/core/kernels/decode.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/tensor/codes.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/deferred.hpp>

namespace stepgrad {
namespace {

thread_local bool fusion_enabled = true;

/// `codes.bytes` are dense. In memory, a channel is a run of bytes, and the channels take turns.
Recipe decoding(std::shared_ptr<const Codes> codes) {
  const int64_t run = codes->axis ? codes->bytes.strides()[*codes->axis] : 1;
  const auto prepare = [codes = std::move(codes), run]() -> MakeStretch {
    return [codes, run, bytes = codes->bytes.data<uint8_t>(),
            decode = kernels<DecodeKernels>().decode](float* to, int64_t first, int64_t count,
                                                      const float* addend) {
      const int64_t length = codes->axis ? run : count;
      const int64_t channels = std::ssize(codes->scale);
      for (int64_t i = 0, c = first / run % channels; i < count; i += length) {
        if (length == 1 && addend == nullptr) {
          to[i] = static_cast<float>(bytes[first + i] - codes->zero[c]) * codes->scale[c];
        } else {
          decode(to + i, bytes + first + i, length, codes->zero[c], codes->scale[c],
                 addend != nullptr ? addend + i : nullptr);
        }
        if (++c == channels) c = 0;
      }
    };
  };
  return {std::max<int64_t>(run, 1), prepare};
}

/// The floats lie as the bytes do, so a view of the one is a view of the other.
Tensor deferred_values(Codes codes, bool keep_codes) {
  if (codes.scale.size() == 1) codes.axis.reset();
  codes.bytes = densified(codes.bytes);
  const auto shared = std::make_shared<const Codes>(std::move(codes));
  return deferred_tensor(shared->bytes.impl().layout, decoding(shared), {},
                         keep_codes ? shared : nullptr);
}

/// Where a view has the channel axis of `codes`, if it only reorders, adds or drops axes of size 1.
std::optional<int> find_channel_axis(const Codes& codes, const Tensor& view) {
  if (view.numel() != codes.bytes.numel() || !view.is_dense()) return {};
  for (int axis = 0; axis < view.dim(); ++axis) {
    if (view.shape()[axis] == codes.bytes.shape()[*codes.axis] &&
        view.strides()[axis] == codes.bytes.strides()[*codes.axis]) {
      return axis;
    }
  }
  return {};
}

}  // namespace

Tensor from_codes(Codes codes) {
  return fusion_enabled ? deferred_values(std::move(codes), true) : decode(codes);
}

std::optional<Codes> codes_of(const Tensor& x) {
  const Codes* whole = x.impl().storage->codes();
  if (whole == nullptr) return {};
  Codes codes = *whole;
  if (whole->axis) {
    codes.axis = find_channel_axis(*whole, x);
    if (!codes.axis) return {};
  }
  Layout layout = x.impl().layout;
  layout.offset += whole->bytes.impl().layout.offset;
  codes.bytes = with_layout(whole->bytes, layout);
  return codes;
}

Tensor decode(const Codes& codes) {
  Tensor values = deferred_values(codes, false);
  values.raw_data();
  return values;
}

void set_fusion_enabled(bool enabled) { fusion_enabled = enabled; }
bool is_fusion_enabled() { return fusion_enabled; }

}  // namespace stepgrad
