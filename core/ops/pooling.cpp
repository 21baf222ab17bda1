#include <algorithm>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/fusion/pending.hpp>
#include <stepgrad/core/kernels/pooling.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/elementwise.hpp>
#include <stepgrad/core/ops/indexing.hpp>
#include <stepgrad/core/ops/pool_windows.hpp>
#include <stepgrad/core/ops/reduction.hpp>
#include <stepgrad/core/ops/sorting.hpp>
#include <stepgrad/core/ops/straight_through.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/codes.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/deferred.hpp>

namespace stepgrad {
namespace {

/// Runs a kernel on the examples of a batch.
struct PoolPass {
  std::shared_ptr<const PoolWindows::Table> table;
  Shape input, output;

  int64_t pixels() const { return std::ssize(table->divisors); }

  PoolImage image(int64_t first, int64_t last) const {
    return {
        table->starts.data(), table->taps.data(), table->divisors.data(), first, last, input[1]};
  }

  /// A deferred `x` is made an example at a time.
  template <class T, class Kernel>
  void run(const Tensor& x, Kernel kernel) const {
    const int64_t in_size = input.example_size(), out_size = output.example_size();
    const Stretches source(x, in_size);
    const int64_t pixel_cost = (std::ssize(table->taps) / pixels() + 2) * round_up(input[1], 8);
    parallel_for(input[0], pixels() * pixel_cost, [&](int64_t begin, int64_t end) {
      Block scratch;
      for (int64_t i = begin; i < end; ++i) {
        const T* example = source.read<T>(i * in_size, in_size, scratch);
        parallel_for(pixels(), pixel_cost, [&](int64_t first, int64_t last) {
          kernel(image(first, last), example, i * out_size);
        });
      }
    });
  }
};

/// In float32 it is deferred: it is mostly zeros, and several times the size of `grad`.
template <class T>
Tensor input_grad(const std::shared_ptr<const PoolPass>& pass, const Tensor& grad,
                  const Tensor& choices, bool small) {
  const int64_t in_size = pass->input.example_size(), out_size = pass->output.example_size();
  const auto prepare = [=] {
    const uint8_t* chosen = choices.defined() ? choices.data<uint8_t>() : nullptr;
    return [=, shares = grad.data<T>()](T* to, int64_t first, int64_t count, const T* addend) {
      start_stretch(to, count, addend);
      for (int64_t i = 0; i < count; i += in_size) {
        const int64_t out = (first + i) / in_size * out_size;
        kernels<PoolKernels<T>>().backward(
            pass->image(0, pass->pixels()), shares + out,
            chosen != nullptr ? chosen + out * (small ? 1 : sizeof(T)) : nullptr, small, to + i);
      }
    };
  };
  const Shape order = memory_order(pass->input.size(), MemoryFormat::channels_last);
  if constexpr (std::is_same_v<T, float>) {
    return deferred_tensor({pass->input, dense_strides(pass->input, order)},
                           {std::max<int64_t>(in_size, 1), prepare}, {grad});
  } else {
    Tensor result = empty_in_order(pass->input, order, grad.dtype());
    prepare()(result.mutable_data<T>(), 0, result.numel(), nullptr);
    return result;
  }
}

/// Where `slopes`, if given, is negative, max pooling takes the minimum instead; where it is 0,
/// the mapped values all tie, so it takes the first.
template <class T>
Tensor pool_values(Pool kind, const PoolWindows& windows, const Tensor& x, const float* slopes) {
  Op op(kind == Pool::max ? "max_pool" : "avg_pool", {x});
  Shape shape = x.shape().slice(0, 2);
  for (const int64_t size : windows.output()) shape.push_back(size);
  auto pass = std::make_shared<const PoolPass>(PoolPass{windows.table(), x.shape(), shape});
  const Tensor source = in_format(x, MemoryFormat::channels_last);
  Tensor y = empty(shape, x.dtype(), MemoryFormat::channels_last);
  T* to = y.mutable_data<T>();
  const auto& kernel = kernels<PoolKernels<T>>();

  Tensor choices;
  const bool small = std::is_same_v<T, float> && pass->table->most_taps <= 256;
  const int64_t choice_size = small ? 1 : sizeof(T);
  if (kind == Pool::max) {
    choices = empty({y.numel() * choice_size}, uint8);
    auto* chosen = choices.mutable_data<uint8_t>();
    std::vector<T> signs(shape[1], 1);
    for (int64_t c = 0; slopes != nullptr && c < shape[1]; ++c)
      signs[c] = (slopes[c] > 0) - (slopes[c] < 0);
    pass->run<T>(source, [&](const PoolImage& image, const T* from, int64_t out) {
      kernel.max(image, from, signs.data(), to + out, chosen + out * choice_size, small);
    });
  } else {
    pass->run<T>(source, [&](const PoolImage& image, const T* from, int64_t out) {
      kernel.average(image, from, to + out);
    });
  }

  return op.finish(std::move(y), [=](const Tensor& grad) {
    return Gradients{
        input_grad<T>(pass, in_format(grad, MemoryFormat::channels_last), choices, small)};
  });
}

Tensor pool_windows(Pool kind, const PoolWindows& windows, const Tensor& x) {
  // One window over all of a channels-first image is a reduction along rows.
  if (windows.covers_all_at_once() && x.strides()[1] != 1 && x.size(1) > 1 && !codes_of(x)) {
    Shape shape = Shape::filled(x.dim(), 1);
    std::copy_n(x.shape().begin(), 2, shape.begin());
    if (kind == Pool::avg) return mean(x, Shape::range(2, x.dim()), true);
    const Tensor rows = x.flatten(2);
    return gather(rows, 2, argmax(rows, 2, true)).reshape(shape);
  }
  if (x.dtype() == float64) return pool_values<double>(kind, windows, x, nullptr);
  if (kind == Pool::avg) return pool_values<float>(kind, windows, x, nullptr);

  // A maximum passes through any map that keeps order, so the map can wait for the smaller result.
  if (auto codes = codes_of(x); codes && !codes->axis) {
    const Tensor y = pool_values<float>(kind, windows, x, nullptr);
    codes->bytes = (round(y.detach() / codes->scale[0]) + codes->zero[0]).to(uint8);
    return straight_through(y, from_codes(*codes));
  }
  Pending pending = pending_of(x);
  const float* slopes = pending.affine.defined() ? pending.affine.data<float>() : nullptr;
  pending.source = pool_values<float>(kind, windows, pending.source, slopes);
  return pending.is_plain() ? pending.source : defer("max_pool", pending);
}

std::string op_name(Pool kind, bool adaptive) {
  return std::string(adaptive ? "adaptive_" : "") + (kind == Pool::max ? "max_pool" : "avg_pool");
}

Shape spatial_sizes(const std::string& name, int axes, const Tensor& x) {
  STEPGRAD_CHECK(
      axes >= 1 && axes <= 3 && x.dim() == axes + 2, ValueError,
      "{}{}d: got input {}, expected a batch axis, channels and {} spatial axes (1 to 3)", name,
      axes, to_string(x.shape()), axes);
  require_floating(name.c_str(), x);
  return x.shape().slice(2, x.dim());
}

}  // namespace

Tensor pool(Pool kind, int axes, const Tensor& x, const Sizes& kernel_size,
            const PoolOptions& options) {
  if (x.dim() == axes + 1) return pool(kind, axes, x.unsqueeze(0), kernel_size, options).squeeze(0);
  const std::string name = op_name(kind, false);
  const auto windows =
      PoolWindows::sliding(name, spatial_sizes(name, axes, x), kernel_size, options);
  const Shape dilation = options.dilation.per_axis(name, "dilation", axes, 1);
  STEPGRAD_CHECK(kind == Pool::max || dilation.numel() == 1, ValueError,
                 "avg_pool: got dilation {}, but only max pooling has one", to_string(dilation));
  const Sizes& stride = options.stride.empty() ? kernel_size : options.stride;
  Op op(name, {x},
        {{"kernel_size", kernel_size.per_axis(name, "kernel_size", axes, 1)},
         {"stride", stride.per_axis(name, "stride", axes, 1)},
         {"padding", options.padding.per_axis(name, "padding", axes, 0)},
         {"dilation", dilation},
         {"ceil_mode", options.ceil_mode ? 1 : 0},
         {"count_include_pad", options.count_include_pad ? 1 : 0}});
  return op.finish(pool_windows(kind, windows, x));
}

Tensor adaptive_pool(Pool kind, int axes, const Tensor& x, const Sizes& output_size) {
  if (x.dim() == axes + 1) return adaptive_pool(kind, axes, x.unsqueeze(0), output_size).squeeze(0);
  const std::string name = op_name(kind, true);
  const auto windows = PoolWindows::adaptive(name, spatial_sizes(name, axes, x), output_size);
  Op op(name, {x}, {{"output_size", windows.output()}});
  return op.finish(pool_windows(kind, windows, x));
}

}  // namespace stepgrad
