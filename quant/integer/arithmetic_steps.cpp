#include <algorithm>
#include <cstring>
#include <stepgrad/core/products/integer_convolution.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/integer/requantizer.hpp>
#include <stepgrad/quant/integer/step.hpp>
#include <stepgrad/quant/kernels/integer.hpp>

namespace stepgrad::quant::integer {
namespace {

using Inputs = const std::vector<Tensor>&;

/// A layer whose output element i needs only element i of each input.
template <class MakeSums>
Step elementwise_step(const Requantization& requantization, const Ports& ports,
                      MakeSums make_sums) {
  return [=, requantizer = Requantizer(requantization, ports.output)](Inputs x, int64_t batch) {
    Tensor result = ports.new_output(batch);
    void* codes = result.mutable_raw_data();
    parallel_for(result.numel(), 3, [&](int64_t begin, int64_t end) {
      std::array<int32_t, 2048> sums;
      for (int64_t first = begin; first < end; first += std::ssize(sums)) {
        const int64_t count = std::min(std::ssize(sums), end - first);
        for (size_t i = 0; i < x.size(); ++i)
          make_sums(sums.data(), i, x[i].data<uint8_t>() + first, count, ports.inputs[i].zero);
        requantizer.run(sums.data(), first, count, codes);
      }
    });
    return result;
  };
}

/// Calls `body(window's pixel, first input of its example, first output)` for each output pixel.
template <class Body>
void for_each_window(const PoolWindows::Table& table, const Tensor& x, Body body) {
  const int64_t channels = x.size(1);
  const int64_t pixels = std::ssize(table.divisors);
  const int64_t example = x.shape().example_size();
  parallel_for(x.size(0), std::ssize(table.taps) * channels / 4, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      for (int64_t pixel = 0; pixel < pixels; ++pixel)
        body(pixel, i * example, (i * pixels + pixel) * channels);
    }
  });
}

/// `flip` is all ones where the minimum is wanted, which reverses the order of the codes.
template <class Lanes, class T>
void pool_lanes(const T* input, const int64_t* tap, const int64_t* end, int64_t channels,
                const T* flips, T* output) {
  Lanes flip, best, value;
  std::memcpy(&flip, flips, sizeof flip);
  std::memcpy(&best, input + *tap * channels, sizeof best);
  best ^= flip;
  while (++tap != end) {
    std::memcpy(&value, input + *tap * channels, sizeof value);
    value ^= flip;
    best = value > best ? value : best;
  }
  best ^= flip;
  std::memcpy(output, &best, sizeof best);
}

template <class T, class Vector>
Step max_pool_step(const MaxPool& op, const Ports& ports) {
  std::vector<T> flips;
  for (const uint8_t minimum : op.minimum) flips.push_back(minimum != 0 ? static_cast<T>(-1) : 0);
  return [=, table = *op.pooling.windows(ports.inputs[0], ports.output).table()](Inputs x,
                                                                                 int64_t batch) {
    constexpr int64_t lanes = sizeof(Vector) / sizeof(T);
    Tensor result = ports.new_output(batch);
    const T* input = x[0].data<T>();
    T* output = result.mutable_data<T>();
    const int64_t channels = std::ssize(flips);
    for_each_window(
        table, x[0],
        [=, taps = table.taps.data(), starts = table.starts.data(), flip = flips.data()](
            int64_t pixel, int64_t in, int64_t out) {
          const int64_t* first = taps + starts[pixel];
          const int64_t* last = taps + starts[pixel + 1];
          int64_t c = 0;
          for (; c + lanes <= channels; c += lanes)
            pool_lanes<Vector>(input + in + c, first, last, channels, flip + c, output + out + c);
          for (; c < channels; ++c)
            pool_lanes<T>(input + in + c, first, last, channels, flip + c, output + out + c);
        });
    return result;
  };
}

}  // namespace

Step make_step(const Product& op, const Ports& ports) {
  const Value& input = ports.inputs[0];
  const Shape& weight = op.weight.bytes.shape();
  const bool is_linear = weight.size() == 2;
  const ConvGeometry geometry("product", is_linear ? Shape{1, weight[1]} : input.shape, weight,
                              is_linear ? ConvOptions{} : op.options, op.transposed);
  const auto convolution =
      std::make_shared<IntegerConvolution>(geometry, op.weight, input.zero, input.top);
  if (is_linear && input.shape.numel() == weight[1]) convolution->prepare_for_single_rows();
  return [=, requantizer = Requantizer(op.requantization, ports.output)](Inputs x, int64_t batch) {
    Tensor result = ports.new_output(batch);
    void* codes = result.mutable_raw_data();
    const int64_t examples = x[0].shape().slice(0, is_linear ? x[0].dim() - 1 : 1).numel();
    convolution->run(x[0].data<uint8_t>(), examples, [&](const SumBlock& block) {
      requantizer.run(block.sums, block.offset, block.pixels * block.channels, codes);
    });
    return result;
  };
}

Step make_step(const Embedding& op, const Ports& ports) {
  Value table = ports.output;
  table.shape = op.weight.bytes.shape();
  table.order = {0, 1};
  Requantization by_row = op.requantization;
  by_row.shape.push_back(1);
  return [ports, weight = op.weight, requantizer = Requantizer(by_row, table)](Inputs x,
                                                                               int64_t batch) {
    Tensor result = ports.new_output(batch);
    const int64_t rows = weight.bytes.size(0);
    const int64_t width = weight.bytes.size(1);
    std::vector<int32_t> sums(width);
    int64_t first = 0;
    for (const int64_t row : x[0].to_vector<int64_t>()) {
      STEPGRAD_CHECK(row >= 0 && row < rows, IndexError, "got index {}, expected 0 to {}", row,
                     rows - 1);
      kernels<IntegerKernels>().accumulate(sums.data(), weight.bytes.data<uint8_t>() + row * width,
                                           width, weight.zero[row % weight.zero.size()], 1, false);
      requantizer.run_as(row * width, sums.data(), first, width, result.mutable_raw_data());
      first += width;
    }
    return result;
  };
}

Step make_step(const Sum& op, const Ports& ports) {
  return elementwise_step(op.requantization, ports,
                          [factors = op.factors](int32_t* sums, size_t input, const uint8_t* bytes,
                                                 int64_t count, int32_t zero) {
                            kernels<IntegerKernels>().accumulate(sums, bytes, count, zero,
                                                                 factors[input], input > 0);
                          });
}

Step make_step(const Multiply& op, const Ports& ports) {
  return elementwise_step(
      op.requantization, ports,
      [](int32_t* sums, size_t input, const uint8_t* bytes, int64_t count, int32_t zero) {
        if (input > 0) return kernels<IntegerKernels>().multiply(sums, bytes, count, zero);
        kernels<IntegerKernels>().accumulate(sums, bytes, count, zero, 1, false);
      });
}

Step make_step(const AveragePool& op, const Ports& ports) {
  return
      [ports, numerator = op.numerator, requantizer = Requantizer(op.requantization, ports.output),
       table = *op.pooling.windows(ports.inputs[0], ports.output).table()](Inputs x,
                                                                           int64_t batch) {
        Tensor result = ports.new_output(batch);
        void* codes = result.mutable_raw_data();
        const auto* input = x[0].data<uint8_t>();
        const int64_t channels = result.size(1);
        const auto accumulate = kernels<IntegerKernels>().accumulate;
        for_each_window(table, x[0], [&](int64_t pixel, int64_t in, int64_t out) {
          const int64_t divisor = table.divisors[pixel];
          const auto factor = static_cast<int32_t>((numerator + divisor / 2) / divisor);
          std::array<int32_t, 512> sums;
          for (int64_t c = 0; c < channels; c += std::ssize(sums)) {
            const int64_t count = std::min(std::ssize(sums), channels - c);
            for (int64_t tap = table.starts[pixel]; tap < table.starts[pixel + 1]; ++tap) {
              accumulate(sums.data(), input + in + table.taps[tap] * channels + c, count,
                         ports.inputs[0].zero, factor, tap > table.starts[pixel]);
            }
            requantizer.run(sums.data(), out + c, count, codes);
          }
        });
        return result;
      };
}

Step make_step(const LookupTable& op, const Ports& ports) {
  return [ports, entries = op.entries](Inputs x, int64_t batch) {
    Tensor result = ports.new_output(batch);
    const auto look_up = [input = x[0].data<uint8_t>(), table = entries.data(),
                          size = result.numel()]<class T>(T* output) {
      parallel_for(size, 2, [=](int64_t begin, int64_t end) {
        std::transform(input + begin, input + end, output + begin,
                       [table](uint8_t code) { return static_cast<T>(table[code]); });
      });
    };
    result.dtype() == uint8 ? look_up(result.mutable_data<uint8_t>())
                            : look_up(result.mutable_data<int32_t>());
    return result;
  };
}

Step make_step(const MaxPool& op, const Ports& ports) {
  using Bytes = uint8_t __attribute__((vector_size(16)));
  using Ints = int32_t __attribute__((vector_size(16)));
  return ports.output.dtype == uint8 ? max_pool_step<uint8_t, Bytes>(op, ports)
                                     : max_pool_step<int32_t, Ints>(op, ports);
}

}  // namespace stepgrad::quant::integer
