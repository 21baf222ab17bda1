#include <stepgrad/core/kernels/decode.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/tensor/codes.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/strided_loop.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad {
namespace {

thread_local bool fusion_enabled = true;

void decode_into(float* values, const Shape& strides, const Codes& codes) {
  const Tensor& bytes = codes.bytes;
  Shape channel_strides = Shape::filled(bytes.dim(), 0);
  if (codes.axis) channel_strides[*codes.axis] = 1;
  const auto kernel = kernels<DecodeKernels>().decode;
  const auto* data = bytes.data<uint8_t>();
  for_each_run(bytes.shape(), {strides, bytes.strides(), channel_strides}, 2, [&](const Run& run) {
    if (run.step[0] == 1 && run.step[1] == 1 && run.step[2] == 0) {
      return kernel(values + run.offset[0], data + run.offset[1], run.length,
                    codes.zero[run.offset[2]], codes.scale[run.offset[2]]);
    }
    for (int64_t i = 0; i < run.length; ++i) {
      const int64_t c = run.offset[2] + i * run.step[2];
      values[run.offset[0] + i * run.step[0]] =
          static_cast<float>(data[run.offset[1] + i * run.step[1]] - codes.zero[c]) *
          codes.scale[c];
    }
  });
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
  if (!fusion_enabled) return decode(codes);
  if (codes.scale.size() == 1) codes.axis.reset();
  codes.bytes = densified(codes.bytes);
  // The floats lie as the bytes do, so a view of the one is a view of the other.
  const Layout layout{codes.bytes.shape(), codes.bytes.strides()};
  auto shared = std::make_shared<const Codes>(std::move(codes));
  auto fill = [shared](void* values) {
    decode_into(static_cast<float*>(values), shared->bytes.strides(), *shared);
  };
  const int64_t size = layout.shape.numel() * element_size(float32);
  return make_tensor(std::make_shared<Storage>(size, std::move(fill), shared), layout, float32);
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
  Tensor values = empty_like(codes.bytes, float32);
  decode_into(values.mutable_data<float>(), values.strides(), codes);
  return values;
}

void set_fusion_enabled(bool enabled) { fusion_enabled = enabled; }
bool is_fusion_enabled() { return fusion_enabled; }

}  // namespace stepgrad
