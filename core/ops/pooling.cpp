#include <algorithm>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/fusion/pending.hpp>
#include <stepgrad/core/kernels/pooling.hpp>
#include <stepgrad/core/ops/pool_windows.hpp>
#include <stepgrad/core/ops/straight_through.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/codes.hpp>
#include <stepgrad/core/tensor/copy.hpp>
#include <stepgrad/core/tensor/deferred.hpp>

namespace stepgrad {
namespace {

/// Runs a kernel on each example of a batch.
struct PoolPass {
  PoolWindows::Table table;
  Shape input, output;

  int64_t input_size() const { return input.slice(1, input.size()).numel(); }
  int64_t output_size() const { return output.slice(1, output.size()).numel(); }

  PoolImage image() const {
    return {table.starts.data(), table.taps.data(), table.divisors.data(),
            std::ssize(table.divisors), input[1]};
  }

  void run(
      FunctionRef<void(const PoolImage&, int64_t input_start, int64_t output_start)> kernel) const {
    parallel_for(input[0], std::ssize(table.taps) * input[1], [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) kernel(image(), i * input_size(), i * output_size());
    });
  }
};

/// In float32 it is deferred: it is mostly zeros, and several times the size of `grad`.
template <class T>
Tensor input_grad(const std::shared_ptr<const PoolPass>& pass, const Tensor& grad,
                  const Tensor& choices, bool small) {
  const auto prepare = [=] {
    const uint8_t* chosen = choices.defined() ? choices.data<uint8_t>() : nullptr;
    return [=, shares = grad.data<T>()](T* to, int64_t first, int64_t count, const T* addend) {
      if (addend == nullptr) std::fill_n(to, count, T{0});
      if (addend != nullptr && addend != to) std::copy_n(addend, count, to);
      for (int64_t i = 0; i < count; i += pass->input_size()) {
        const int64_t out = (first + i) / pass->input_size() * pass->output_size();
        kernels<PoolKernels<T>>().backward(
            pass->image(), shares + out,
            chosen != nullptr ? chosen + out * (small ? 1 : sizeof(T)) : nullptr, small, to + i);
      }
    };
  };
  const Shape order = memory_order(pass->input.size(), MemoryFormat::channels_last);
  if constexpr (std::is_same_v<T, float>) {
    return deferred_tensor({pass->input, dense_strides(pass->input, order)},
                           {std::max<int64_t>(pass->input_size(), 1), prepare}, {grad});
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
  const T* from = source.data<T>();
  T* to = y.mutable_data<T>();
  const auto& kernel = kernels<PoolKernels<T>>();

  Tensor choices;
  const auto& starts = pass->table.starts;
  const bool small = std::is_same_v<T, float> &&
                     std::adjacent_find(starts.begin(), starts.end(),
                                        [](auto a, auto b) { return b - a > 256; }) == starts.end();
  const int64_t choice_size = small ? 1 : sizeof(T);
  if (kind == Pool::max) {
    choices = empty({y.numel() * choice_size}, uint8);
    auto* chosen = choices.mutable_data<uint8_t>();
    std::vector<T> signs(shape[1], 1);
    for (int64_t c = 0; slopes != nullptr && c < shape[1]; ++c)
      signs[c] = (slopes[c] > 0) - (slopes[c] < 0);
    pass->run([&](const PoolImage& image, int64_t in, int64_t out) {
      kernel.max(image, from + in, signs.data(), to + out, chosen + out * choice_size, small);
    });
  } else {
    pass->run([&](const PoolImage& image, int64_t in, int64_t out) {
      kernel.average(image, from + in, to + out);
    });
  }

  return op.finish(std::move(y), [=](const Tensor& grad) {
    return Gradients{
        input_grad<T>(pass, in_format(grad, MemoryFormat::channels_last), choices, small)};
  });
}

Tensor pool_windows(Pool kind, const PoolWindows& windows, const Tensor& x) {
  if (x.dtype() == float64) return pool_values<double>(kind, windows, x, nullptr);
  if (kind == Pool::avg) return pool_values<float>(kind, windows, x, nullptr);

  // A maximum passes through any map that keeps order, so the map can wait for the smaller result.
  if (auto codes = codes_of(x); codes && !codes->axis) {
    const Tensor bytes = pool_values<float>(kind, windows, codes->bytes.to(float32), nullptr);
    codes->bytes = bytes.to(uint8);
    return straight_through(pool_values<float>(kind, windows, x, nullptr), from_codes(*codes));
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
  STEPGRAD_CHECK(is_floating_point(x.dtype()), TypeError,
                 "{}: got {}, expected a float dtype; convert with to()", name,
                 to_string(x.dtype()));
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
