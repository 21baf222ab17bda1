#include <algorithm>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/products/depthwise.hpp>
#include <stepgrad/core/products/float_convolution.hpp>
#include <stepgrad/core/products/float_gemm.hpp>
#include <stepgrad/core/products/gradients.hpp>
#include <stepgrad/core/products/padded_input.hpp>
#include <stepgrad/core/products/partial_sums.hpp>
#include <stepgrad/core/products/scatter.hpp>
#include <stepgrad/core/products/winograd.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/deferred.hpp>

namespace stepgrad {
namespace {

constexpr int64_t slab_floats = 16'000;

/// How a batch is cut up, by its shape alone. A slab is a few examples, whose gradient is made,
/// padded and used twice while it is in the cache. A slice is one thread's run of slabs, with a
/// weight gradient of its own. That pays only if the weights are small; otherwise there is one
/// slab, and each of its products is threaded.
struct Slabs {
  int64_t count = 1, slices = 1;

  explicit Slabs(const ConvGeometry& geometry) {
    const int64_t size = std::max(geometry.input.numel(), geometry.output.numel());
    const int64_t most =
        std::min(geometry.input[0], size / std::max(slab_floats, 3 * geometry.weight.numel()));
    if (most < 8) return;
    count = most / 8 * 8;
    slices = count % 16 == 0 ? 16 : 8;
  }
};

/// The order in which a convolution's weights have its output channels adjacent.
Shape weight_order(const ConvGeometry& geometry) {
  Shape order = memory_order(geometry.weight.size(), MemoryFormat::channels_last);
  if (geometry.transposed && !geometry.depthwise()) return order;
  order.erase(0);
  order.push_back(0);
  return order;
}

/// The gradient of the input is the reversed convolution of the output's gradient.
template <class T>
class InputGrad {
 public:
  InputGrad(const ConvGeometry& reversed, const Tensor& weight) : reversed_(reversed) {
    if (std::is_same_v<T, float> && suits_scattering(reversed)) {
      scatter_.emplace(reversed, weight);
    } else {
      direct_.emplace(reversed, in_order(weight, weight_order(reversed)));
    }
  }

  void write(const T* grad, std::optional<PaddedInput<T>>& padded, int64_t examples, T* to) const {
    if constexpr (std::is_same_v<T, float>) {
      if (scatter_) return scatter_->run(grad, examples, nullptr, to);
    }
    padded.emplace(direct_->plan(), reversed_.with_batch(examples).input, grad);
    direct_->run(padded->data(), examples, nullptr, to);
  }

 private:
  ConvGeometry reversed_;
  std::optional<DirectConvolution<T>> direct_;
  std::optional<ScatterConvolution> scatter_;
};

/// A weight's gradient sums, over all pixels, one operand times the other one shifted by the tap.
/// Shifting needs padding. The output's gradient is padded anyway, so it is the shifted one, unless
/// the input has too few channels to fill a vector.
template <class T>
class WeightGrad {
 public:
  WeightGrad(const ConvGeometry& geometry, const Tensor& x)
      : shifts_x_(!geometry.depthwise() && geometry.input[1] < 8 * geometry.groups &&
                  geometry.input[1] < geometry.output[1]),
        geometry_(shifts_x_ ? geometry : geometry.reversed()),
        plan_(geometry_, dense_strides(geometry.weight, order())),
        x_size_(geometry.input.example_size()),
        codes_(shifts_x_ || geometry.depthwise() ? std::nullopt : codes_of(x)) {
    if (codes_ && codes_->axis) codes_.reset();
    if (!codes_) x_.emplace(x, x_size_);
  }

  Shape order() const { return weight_order(geometry_); }
  /// Whether `write` sets every element. A stride can leave taps that meet no pixel.
  bool covers_all_taps() const { return !geometry_.transposed || geometry_.stride.numel() == 1; }

  void write(const T* grad, std::optional<PaddedInput<T>>& padded, int64_t first, int64_t examples,
             bool add, T* to) const {
    Block scratch;
    const T* x = x_ ? x_->read<T>(first * x_size_, examples * x_size_, scratch) : nullptr;
    if (shifts_x_ || !padded)
      padded.emplace(plan_, geometry_.with_batch(examples).input, shifts_x_ ? x : grad);
    const T* still = shifts_x_ ? grad : x;
    for (const ConvPlan::Product& whole : plan_.products) {
      const ConvPlan::Product product = whole.first_examples(examples, geometry_.input[0]);
      if constexpr (std::is_same_v<T, float>) {
        if (geometry_.depthwise()) {
          depthwise_weight_grad(product, padded->data(), still, add, to);
          continue;
        }
      }
      const auto shifted = product.input.at(padded->data()).transposed();
      if constexpr (std::is_same_v<T, float>) {
        if (codes_) {
          const uint8_t* bytes = codes_->bytes.data<uint8_t>() + first * x_size_;
          gemm(shifted, {product.output.at(bytes), *codes_}, product.weight.at(to), {.add = add});
          continue;
        }
      }
      gemm<T>(shifted, product.output.at(still), product.weight.at(to), {.add = add});
    }
  }

 private:
  bool shifts_x_;
  ConvGeometry geometry_;
  ConvPlan plan_;
  int64_t x_size_;
  std::optional<Codes> codes_;
  std::optional<Stretches> x_;
};

template <class T>
ProductGrads grads_by_slabs(const ConvGeometry& geometry, const Tensor& x, const Tensor& weight,
                            const Tensor& grad) {
  const Slabs slabs(geometry);
  const int64_t batch = geometry.input[0];
  const ConvGeometry largest = geometry.with_batch(ceil_div(batch, slabs.count));
  const int64_t grad_size = geometry.output.example_size();
  const Stretches upstream(grad, grad_size);
  ProductGrads grads;
  std::optional<InputGrad<T>> input_grad;
  T* x_grad = nullptr;
  if (weight.defined()) {
    input_grad.emplace(largest.reversed(), weight);
    grads.x = empty(geometry.input, grad.dtype(), MemoryFormat::channels_last);
    x_grad = grads.x.mutable_data<T>();
  }
  std::optional<WeightGrad<T>> weight_grad;
  std::optional<PartialSums<T>> sums;
  if (x.defined()) {
    weight_grad.emplace(largest, in_format(x, MemoryFormat::channels_last));
    grads.weight = empty_in_order(geometry.weight, weight_grad->order(), grad.dtype());
    sums.emplace(grads.weight.mutable_data<T>(), grads.weight.numel(), slabs.slices);
  }

  const int64_t per_slice = slabs.count / slabs.slices;
  parallel_for(slabs.slices, per_slice * 4 * slab_floats, [&](int64_t begin, int64_t end) {
    Block scratch;
    for (int64_t slab = begin * per_slice; slab < end * per_slice; ++slab) {
      const int64_t first = batch * slab / slabs.count;
      const int64_t examples = batch * (slab + 1) / slabs.count - first;
      const T* values = upstream.read<T>(first * grad_size, examples * grad_size, scratch);
      std::optional<PaddedInput<T>> padded;
      if (input_grad)
        input_grad->write(values, padded, examples, x_grad + first * geometry.input.example_size());
      if (!weight_grad) continue;
      T* sum = sums->part(slab / per_slice);
      const bool add = slab % per_slice > 0;
      if (!add && !weight_grad->covers_all_taps()) std::fill_n(sum, grads.weight.numel(), T{0});
      weight_grad->write(values, padded, first, examples, add, sum);
    }
  });
  if (sums) sums->add_up();
  return grads;
}

}  // namespace

ProductGrads product_grads(const ConvGeometry& geometry, const Tensor& x, const Tensor& weight,
                           const Tensor& grad) {
  if (geometry.input.numel() == 0 || geometry.output.numel() == 0)
    return {zeros(geometry.input, grad.dtype()), zeros(geometry.weight, grad.dtype())};
  if (grad.dtype() == float64) return grads_by_slabs<double>(geometry, x, weight, grad);
  if (!suits_winograd(geometry)) return grads_by_slabs<float>(geometry, x, weight, grad);
  ProductGrads grads;
  if (weight.defined()) grads.x = float_convolution(geometry.reversed(), grad, weight);
  if (!x.defined()) return grads;
  // A transposed convolution is the reverse of an ordinary one with the same weights.
  grads.weight = geometry.transposed ? winograd_weight_grad(geometry.reversed(), grad, x)
                                     : winograd_weight_grad(geometry, x, grad);
  return grads;
}

}  // namespace stepgrad
