#include <algorithm>
#include <deque>
#include <stepgrad/core/ops/pool_windows.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>

namespace stepgrad {
namespace {

PoolWindows::Table table_of(const PoolWindows& windows) {
  using Table = PoolWindows::Table;
  const auto& [input, axes] = windows;
  Table table{{0, 1}, {0}, {1}};
  for (int axis = 0; axis < input.size(); ++axis) {
    Table wider{{0}, {}, {}};
    for (size_t pixel = 0; pixel < table.divisors.size(); ++pixel) {
      for (const PoolWindows::Window& window : axes[axis]) {
        for (int64_t tap = table.starts[pixel]; tap < table.starts[pixel + 1]; ++tap) {
          for (int64_t i = 0; i < window.count; ++i) {
            wider.taps.push_back(table.taps[tap] * input[axis] + window.first + i * window.step);
          }
        }
        wider.most_taps = std::max(wider.most_taps, std::ssize(wider.taps) - wider.starts.back());
        wider.starts.push_back(std::ssize(wider.taps));
        wider.divisors.push_back(table.divisors[pixel] * window.divisor);
      }
    }
    table = std::move(wider);
  }
  return table;
}

}  // namespace

PoolWindows PoolWindows::sliding(std::string_view op, const Shape& input, const Sizes& kernel_size,
                                 const PoolOptions& options) {
  const int rank = input.size();
  const Shape kernel = kernel_size.per_axis(op, "kernel_size", rank, 1);
  const Shape stride =
      options.stride.empty() ? kernel : options.stride.per_axis(op, "stride", rank, 1);
  const Shape padding = options.padding.per_axis(op, "padding", rank, 0);
  const Shape dilation = options.dilation.per_axis(op, "dilation", rank, 1);
  PoolWindows windows{input, {}};
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t size = input[axis];
    const int64_t pad = padding[axis];
    const int64_t step = dilation[axis];
    STEPGRAD_CHECK(2 * pad <= kernel[axis], ValueError,
                   "{}: got padding {}, expected at most half of kernel_size {}", op,
                   to_string(padding), to_string(kernel));
    const int64_t slack =
        size + 2 * pad - step * (kernel[axis] - 1) - 1 + (options.ceil_mode ? stride[axis] - 1 : 0);
    STEPGRAD_CHECK(size > 0 && slack >= 0, ValueError,
                   "{}: spatial sizes {} with padding {} are too small for kernel_size {}", op,
                   to_string(input), to_string(padding), to_string(kernel));
    auto& along = windows.axes.emplace_back();
    along.reserve(slack / stride[axis] + 1);
    for (int64_t start = -pad; start + pad <= slack && start < size; start += stride[axis]) {
      const int64_t skipped = start < 0 ? ceil_div(-start, step) : 0;
      const bool overhangs = start + step * (kernel[axis] - 1) >= size;
      const int64_t count = (overhangs ? ceil_div(size - start, step) : kernel[axis]) - skipped;
      STEPGRAD_CHECK(count > 0, ValueError,
                     "{}: with dilation {}, a window over sizes {} holds only padding", op,
                     to_string(dilation), to_string(input));
      const int64_t with_padding = std::min(kernel[axis], size + pad - start);
      along.push_back(
          {start + skipped * step, count, step, options.count_include_pad ? with_padding : count});
    }
  }
  return windows;
}

PoolWindows PoolWindows::adaptive(std::string_view op, const Shape& input,
                                  const Sizes& output_size) {
  const Shape output = output_size.per_axis(op, "output_size", input.size(), 1);
  STEPGRAD_CHECK(input.numel() > 0, ValueError, "{}: got spatial sizes {}, expected none to be 0",
                 op, to_string(input));
  PoolWindows windows{input, {}};
  for (int axis = 0; axis < input.size(); ++axis) {
    auto& along = windows.axes.emplace_back();
    for (int64_t i = 0; i < output[axis]; ++i) {
      const int64_t first = i * input[axis] / output[axis];
      const int64_t count = ceil_div((i + 1) * input[axis], output[axis]) - first;
      along.push_back({first, count, 1, count});
    }
  }
  return windows;
}

Shape PoolWindows::output() const {
  Shape sizes;
  for (const auto& along : axes) sizes.push_back(std::ssize(along));
  return sizes;
}

bool PoolWindows::covers_all_at_once() const {
  for (int axis = 0; axis < input.size(); ++axis) {
    if (axes[axis] != std::vector<Window>{{0, input[axis], 1, input[axis]}}) return false;
  }
  return true;
}

std::shared_ptr<const PoolWindows::Table> PoolWindows::table() const {
  constexpr size_t kept_tables = 8, most_kept_taps = size_t{1} << 18;
  thread_local std::deque<std::pair<PoolWindows, std::shared_ptr<const Table>>> recent;
  for (const auto& [windows, table] : recent) {
    if (windows == *this) return table;
  }
  auto table = std::make_shared<const Table>(table_of(*this));
  if (table->taps.size() <= most_kept_taps) recent.emplace_back(*this, table);
  if (recent.size() > kept_tables) recent.pop_front();
  return table;
}

}  // namespace stepgrad
