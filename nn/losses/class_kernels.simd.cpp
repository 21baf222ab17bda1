#include <stepgrad/core/simd/simd.hpp>
#include <stepgrad/nn/losses/class_kernels.hpp>

namespace stepgrad {
namespace {

using namespace simd;

/// Calls `body(i, get)` on whole vectors and then on single elements; `get(pointer)` reads either.
/// Rows are often shorter than two vectors, and padding the last would be most of their work.
template <class T, class Body>
STEPGRAD_INLINE void along_row(int64_t length, Body body) {
  int64_t i = 0;
  for (; i + lanes_of<T> <= length; i += lanes_of<T>)
    body(i, [i](const T* row) STEPGRAD_INLINE_LAMBDA { return load(row + i); });
  for (; i < length; ++i) body(i, [i](const T* row) STEPGRAD_INLINE_LAMBDA { return row[i]; });
}

template <class T, class Value>
STEPGRAD_INLINE void set_row(T* row, int64_t length, Value value) {
  along_row<T>(length, [=](int64_t i, auto get) STEPGRAD_INLINE_LAMBDA {
    if constexpr (sizeof(value(get)) == sizeof(T)) {
      row[i] = value(get);
    } else {
      store(row + i, value(get));
    }
  });
}

template <class T, class Term>
STEPGRAD_INLINE T row_sum(int64_t length, Term term) {
  Batch<T> vectors(T(0));
  T singles = 0;
  along_row<T>(length, [&](int64_t /*i*/, auto get) STEPGRAD_INLINE_LAMBDA {
    if constexpr (sizeof(term(get)) == sizeof(T)) {
      singles += term(get);
    } else {
      vectors += term(get);
    }
  });
  return sum_lanes(vectors) + singles;
}

template <class T>
STEPGRAD_INLINE T row_max(const T* row, int64_t length) {
  T top = row[0];
  int64_t i = 0;
  if (length >= 2 * lanes_of<T>) {
    Batch<T> tops(top);
    for (; i + lanes_of<T> <= length; i += lanes_of<T>) tops = at_least(tops, load(row + i));
    T each[lanes_of<T>];
    store(each, tops);
    for (const T value : each) top = value > top ? value : top;
  }
  for (; i < length; ++i) top = row[i] > top ? row[i] : top;
  return top;
}

/// Leaves each row's maximum in `losses`, and exp(score - maximum) in `slopes`.
template <class T>
void exponentiate(const ClassLossRows<T>& job, int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; ++row) {
    const T* scores = job.scores + row * job.classes;
    const T top = job.losses[row] = row_max(scores, job.classes);
    set_row(job.slopes + row * job.classes, job.classes,
            [=](auto get) STEPGRAD_INLINE_LAMBDA { return get(scores) - top; });
  }
  // Smaller probabilities become 0: as denormal gradients they would slow every layer before.
  const Batch<T> least(T(sizeof(T) == 4 ? -50 : -600));
  T* values = job.slopes + begin * job.classes;
  for_each_vector<T>(
      (end - begin) * job.classes, [=](int64_t i, int64_t count) STEPGRAD_INLINE_LAMBDA {
        const Batch<T> x = load(values + i, count);
        store(values + i, xsimd::select(x < least, Batch<T>(T(0)), xsimd::exp(at_least(x, least))),
              count);
      });
}

template <class T>
STEPGRAD_INLINE void finish_row(const ClassLossRows<T>& job, int64_t row) {
  const int64_t classes = job.classes, label = job.labels[row];
  const T *scores = job.scores + row * classes, *weights = job.weights;
  T* slopes = job.slopes + row * classes;
  if (!job.softmax || label == job.ignore_index) std::memset(slopes, 0, classes * sizeof(T));
  if (label == job.ignore_index) {
    job.losses[row] = 0;
    return;
  }
  const T on_label = job.label_share * weights[label], smoothing = job.smoothing;
  T top = 0, log_sum = 0;  // -log p = log_sum + (top - score)
  if (job.softmax) {
    const T sum = row_sum<T>(classes, [=](auto get) STEPGRAD_INLINE_LAMBDA { return get(slopes); });
    const T scale = (on_label + smoothing * job.total_weight) / sum;
    set_row(slopes, classes, [=](auto get) STEPGRAD_INLINE_LAMBDA { return get(slopes) * scale; });
    top = job.losses[row];
    log_sum = sizeof(T) == 4 ? __builtin_logf(sum) : __builtin_log(sum);
  }
  job.losses[row] = on_label * (log_sum + (top - scores[label]));
  slopes[label] -= on_label;
  if (smoothing == 0) return;
  job.losses[row] += smoothing * row_sum<T>(classes, [=](auto get) STEPGRAD_INLINE_LAMBDA {
                       return get(weights) * (log_sum + (top - get(scores)));
                     });
  set_row(slopes, classes,
          [=](auto get) STEPGRAD_INLINE_LAMBDA { return get(slopes) - get(weights) * smoothing; });
}

template <class T>
void rows(const ClassLossRows<T>& job, int64_t begin, int64_t end) {
  const int64_t rows_in_cache = 2048 / job.classes + 1;
  for (int64_t first = begin; first < end; first += rows_in_cache) {
    const int64_t last = smaller(first + rows_in_cache, end);
    if (job.softmax) exponentiate(job, first, last);
    for (int64_t row = first; row < last; ++row) finish_row(job, row);
  }
}

template <class T>
constexpr ClassLossKernels<T> family{rows<T>};

}  // namespace

template <>
const ClassLossKernels<float>& kernels_for<ClassLossKernels<float>, simd::isa>() {
  return family<float>;
}
template <>
const ClassLossKernels<double>& kernels_for<ClassLossKernels<double>, simd::isa>() {
  return family<double>;
}

}  // namespace stepgrad
