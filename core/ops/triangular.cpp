#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/triangular.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/copy.hpp>

namespace stepgrad {
namespace {

Tensor triangle(const char* name, const Tensor& x, int64_t diagonal, bool upper) {
  STEPGRAD_CHECK(x.dim() >= 2, ValueError, "{}: got shape {}, expected at least 2 axes", name,
                 to_string(x.shape()));
  Op op(name, {x}, {{"diagonal", diagonal}});
  const int64_t rows = x.size(-2), columns = x.size(-1), size = element_size(x.dtype());
  const int64_t first_edge = std::clamp(diagonal, -rows, columns) + (upper ? 0 : 1);
  const Tensor source = in_format(x, MemoryFormat::contiguous);
  Tensor result = empty(x.shape(), x.dtype());
  const auto* in = static_cast<const char*>(source.raw_data());
  auto* out = static_cast<char*>(result.mutable_raw_data());
  const int64_t all_rows = x.numel() / std::max<int64_t>(columns, 1);
  parallel_for(all_rows, 2 * columns + 16, [=](int64_t begin, int64_t end) {
    std::fill(out + begin * columns * size, out + end * columns * size, 0);
    for (int64_t i = begin, row = begin % rows; i < end; ++i, row = row + 1 < rows ? row + 1 : 0) {
      const int64_t edge = std::clamp<int64_t>(first_edge + row, 0, columns);
      const int64_t start = (i * columns + (upper ? edge : 0)) * size;
      std::copy_n(in + start, (upper ? columns - edge : edge) * size, out + start);
    }
  });
  return op.finish(std::move(result), [=](const Tensor& grad) {
    return Gradients{triangle(name, grad, diagonal, upper)};
  });
}

}  // namespace

Tensor tril(const Tensor& x, int64_t diagonal) { return triangle("tril", x, diagonal, false); }
Tensor triu(const Tensor& x, int64_t diagonal) { return triangle("triu", x, diagonal, true); }

}  // namespace stepgrad
