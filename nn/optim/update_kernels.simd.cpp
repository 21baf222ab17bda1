#include <stepgrad/core/simd/simd.hpp>
#include <stepgrad/nn/optim/update_kernels.hpp>

namespace stepgrad {
namespace {

using namespace simd;

/// The moving averages of a weight that gets no gradient decay into denormal numbers, on which x86
/// is many times slower. While this lives, they count as zero.
class FlushDenormals {
#ifdef __x86_64__
 public:
  FlushDenormals() { _mm_setcsr(previous_ | flush_results | flush_operands); }
  ~FlushDenormals() { _mm_setcsr(previous_); }

 private:
  static constexpr unsigned flush_results = 0x8000, flush_operands = 0x0040;
  unsigned previous_ = _mm_getcsr();
#endif
};

template <class T>
void sgd(const SgdUpdate<T>& update, int64_t begin, int64_t end) {
  [[maybe_unused]] const FlushDenormals flush;
  for_each_vector<T>(end - begin, [u = update, begin](int64_t offset,
                                                      int64_t count) STEPGRAD_INLINE_LAMBDA {
    const int64_t i = begin + offset;
    const Batch<T> value = load(u.value + i, count);
    Batch<T> direction = load(u.grad + i, count);
    if (u.weight_decay != 0) direction += value * u.weight_decay;
    if (u.velocity != nullptr) {
      const Batch<T> velocity = load(u.velocity + i, count) * u.momentum + direction * u.grad_share;
      store(u.velocity + i, velocity, count);
      direction = u.nesterov ? direction + velocity * u.momentum : velocity;
    }
    store(u.value + i, value - direction * u.lr, count);
  });
}

template <class T>
void adam(const AdamUpdate<T>& update, int64_t begin, int64_t end) {
  [[maybe_unused]] const FlushDenormals flush;
  for_each_vector<T>(
      end - begin, [u = update, begin](int64_t offset, int64_t count) STEPGRAD_INLINE_LAMBDA {
        const int64_t i = begin + offset;
        const Batch<T> value = load(u.value + i, count);
        Batch<T> grad = load(u.grad + i, count);
        if (u.l2 != 0) grad += value * u.l2;
        Batch<T> mean = load(u.mean + i, count);
        mean += (grad - mean) * u.mean_rate;
        Batch<T> square = load(u.square + i, count) * u.square_keep + grad * u.square_rate * grad;
        store(u.mean + i, mean, count);
        store(u.square + i, square, count);
        if (u.max_square != nullptr) {
          square = at_least(square, load(u.max_square + i, count));
          store(u.max_square + i, square, count);
        }
        const Batch<T> spread = xsimd::sqrt(square) * u.root_correction + u.eps;
        store(u.value + i, value * u.shrink - mean * u.step_size / spread, count);
      });
}

template <class T>
constexpr UpdateKernels<T> family{sgd<T>, adam<T>};

}  // namespace

template <>
const UpdateKernels<float>& kernels_for<UpdateKernels<float>, simd::isa>() {
  return family<float>;
}
template <>
const UpdateKernels<double>& kernels_for<UpdateKernels<double>, simd::isa>() {
  return family<double>;
}

}  // namespace stepgrad
