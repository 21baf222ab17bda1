#include <algorithm>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/kernels/attention.hpp>
#include <stepgrad/core/kernels/gemm.hpp>
#include <stepgrad/core/kernels/panel.hpp>
#include <stepgrad/core/products/attention_heads.hpp>
#include <stepgrad/core/products/offsets.hpp>
#include <stepgrad/core/products/panel.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/tensor/allocator.hpp>
#include <stepgrad/core/tensor/tensor_impl.hpp>

namespace stepgrad {
namespace {

/// A matrix for the kernel, with the offsets of its rows and columns listed.
struct Listed {
  float* data;
  const int64_t *rows, *columns;

  Listed from_row(int64_t row) const { return {data, rows + row, columns}; }
  Listed transposed() const { return {data, columns, rows}; }
};

/// A tensor as one matrix for each head.
class Heads {
 public:
  explicit Heads(const Tensor& x)
      : x_(x.strides().back() == 1 || x.size(-1) == 1 ? x : x.contiguous()),
        data_(const_cast<float*>(x_.data<float>())),
        rows_(Offsets(x.size(-2), x_.strides()[x.dim() - 2]).all()),
        columns_(Offsets(x.size(-1), 1).all()) {
    for (int axis = 0; axis < x.dim() - 2; ++axis) heads_.then(x.size(axis), x_.strides()[axis]);
  }

  Listed operator[](int64_t head) const {
    return {data_ + heads_[head], rows_.data(), columns_.data()};
  }

 private:
  Tensor x_;
  float* data_;
  std::vector<int64_t> rows_, columns_;
  Offsets heads_;
};

/// A thread's own matrix, whose rows are whole vectors, so that it can serve as a panel.
class Scratch {
 public:
  Scratch(int64_t rows, int64_t columns)
      : width(columns),
        stride(panel_stride(kernels<GemmKernels>().floats, columns)),
        memory_(rows * stride * 4),
        rows_(Offsets(rows, stride).all()),
        columns_(Offsets(columns, 1).all()) {}

  float* data() const { return memory_.get<float>(); }
  Listed listed() const { return {data(), rows_.data(), columns_.data()}; }

  void copy(const Listed& from, int64_t rows) const {
    kernels<PanelKernels>().from_floats(data(), from.data, {from.rows, rows, width, stride});
  }
  void copy_transposed(const Listed& from, int64_t rows) const {
    pack_panel(data(), stride, from.data, from.columns, std::ssize(rows_), from.rows, rows);
  }

  const int64_t width, stride;

 private:
  Block memory_;
  std::vector<int64_t> rows_, columns_;
};

void multiply(const Listed& a, int64_t rows, int64_t depth, const Scratch& b, const Listed& c,
              bool add = false) {
  const auto& kernel = kernels<GemmKernels>().floats;
  for (int64_t j = 0; j < b.width; j += kernel.panel_columns) {
    kernel.multiply({a.data, a.rows, a.columns, b.data() + j, b.stride, c.data + j, c.rows, rows,
                     depth, std::min(kernel.panel_columns, b.width - j), nullptr, add});
  }
}

/// `count` queries from `first`, the `keys` that they see, and one thread's copies of the operands.
struct QueryBlock {
  int64_t head, first, count, keys;
  const Scratch &key, &value, &weights;
};

struct Attention {
  Shape query_shape, value_shape;
  float scale;
  bool is_causal;

  int64_t queries() const { return query_shape[query_shape.size() - 2]; }
  int64_t keys() const { return value_shape[value_shape.size() - 2]; }

  void for_each_head(FunctionRef<void(int64_t, int64_t)> body) const {
    parallel_for(query_shape.slice(0, query_shape.size() - 2).numel(),
                 queries() * keys() * (query_shape.back() / 4 + 4), body);
  }

  /// Finds the weights of each block of queries, as [keys, queries], and hands them to `use`.
  void for_each_block(const Heads& q, const Heads& k, const Heads& v, int64_t begin, int64_t end,
                      FunctionRef<void(const QueryBlock&)> use) const {
    const auto& kernel = kernels<AttentionKernels>();
    const Scratch key(keys(), query_shape.back()), value(keys(), value_shape.back());
    const Scratch query(query_shape.back(), kernel.queries), weights(keys(), kernel.queries);
    for (int64_t head = begin; head < end; ++head) {
      key.copy(k[head], keys());
      value.copy(v[head], keys());
      // The last block sees the most keys. It goes first, so that it can start their gradients.
      for (int64_t first = (queries() - 1) / kernel.queries * kernel.queries; first >= 0;
           first -= kernel.queries) {
        const int64_t count = std::min(kernel.queries, queries() - first);
        const int64_t seen =
            is_causal && first + count < queries() ? std::min(first + count, keys()) : keys();
        query.copy_transposed(q[head].from_row(first), count);
        multiply(key.listed(), seen, query_shape.back(), query, weights.listed());
        kernel.softmax(weights.data(), seen, scale, is_causal ? first : seen);
        use({head, first, count, seen, key, value, weights});
      }
    }
  }

  Tensor forward(const Tensor& query, const Tensor& key, const Tensor& value) const;
  Gradients backward(const Tensor& query, const Tensor& key, const Tensor& value,
                     const Tensor& grad) const;
};

/// Laid out as `x` is, so that joining the heads again copies nothing.
Tensor empty_heads(const Tensor& x, int64_t width) {
  Shape shape = x.shape();
  shape.back() = width;
  Shape order = memory_order(x.shape(), x.strides());
  order.erase(static_cast<int>(std::find(order.begin(), order.end(), x.dim() - 1) - order.begin()));
  order.push_back(x.dim() - 1);
  return empty_in_order(shape, order, float32);
}

Tensor Attention::forward(const Tensor& query, const Tensor& key, const Tensor& value) const {
  Tensor result = empty_heads(query, value.size(-1));
  const Heads q(query), k(key), v(value), out(result);
  for_each_head([&](int64_t begin, int64_t end) {
    for_each_block(q, k, v, begin, end, [&](const QueryBlock& b) {
      multiply(b.weights.listed().transposed(), b.count, b.keys, b.value,
               out[b.head].from_row(b.first));
    });
  });
  return result;
}

Gradients Attention::backward(const Tensor& query, const Tensor& key, const Tensor& value,
                              const Tensor& grad) const {
  const int64_t width = query.size(-1), value_width = value.size(-1);
  Gradients grads{empty_heads(query, width), empty_heads(key, width),
                  empty_heads(value, value_width)};
  const Heads q(query), k(key), v(value), dy(grad), dq(grads[0]), dk(grads[1]), dv(grads[2]);
  const auto& kernel = kernels<AttentionKernels>();
  for_each_head([&](int64_t begin, int64_t end) {
    const Scratch queries_now(kernel.queries, width), dy_now(kernel.queries, value_width);
    const Scratch dy_transposed(value_width, kernel.queries), score_grad(keys(), kernel.queries);
    for_each_block(q, k, v, begin, end, [&](const QueryBlock& b) {
      const bool add = b.first + b.count < queries();
      queries_now.copy(q[b.head].from_row(b.first), b.count);
      dy_now.copy(dy[b.head].from_row(b.first), b.count);
      dy_transposed.copy_transposed(dy_now.listed(), b.count);
      multiply(b.weights.listed(), b.keys, b.count, dy_now, dv[b.head], add);
      multiply(b.value.listed(), b.keys, value_width, dy_transposed, score_grad.listed());
      kernel.softmax_backward(score_grad.data(), b.weights.data(), b.keys, scale);
      multiply(score_grad.listed(), b.keys, b.count, queries_now, dk[b.head], add);
      multiply(score_grad.listed().transposed(), b.count, b.keys, b.key,
               dq[b.head].from_row(b.first));
    });
  });
  return grads;
}

}  // namespace

Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, float scale,
              bool is_causal) {
  Op op("scaled_dot_product_attention", {query, key, value});
  const Attention attention{query.shape(), value.shape(), scale, is_causal};
  return op.finish(attention.forward(query, key, value),
                   [attention, q = Saved(query), k = Saved(key), v = Saved(value)](
                       const Tensor& grad) { return attention.backward(*q, *k, *v, grad); });
}

}  // namespace stepgrad
