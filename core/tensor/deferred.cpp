#include <algorithm>
#include <numeric>
#include <stepgrad/core/kernels/elementwise.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/core/support/recycling.hpp>
#include <stepgrad/core/tensor/codes.hpp>
#include <stepgrad/core/tensor/deferred.hpp>

namespace stepgrad {
namespace {

constexpr int64_t cached_floats = 4096;

void for_each_stretch(int64_t size, int64_t unit, FunctionRef<void(int64_t, int64_t)> body) {
  if (size == 0) return;
  const int64_t length = round_up(cached_floats, unit);
  parallel_for(ceil_div(size, length), 3 * length, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * length; first < end * length; first += length)
      body(first, std::min(length, size - first));
  });
}

struct Term {
  Tensor tensor;
  bool compact;  ///< Only its codes exist.
};

/// Codes never change, so a fresh tensor of them is safe from whatever happens to the caller's.
Term own_term(const Tensor& x) {
  auto codes = codes_of(x);
  if (!codes || !x.is_dense()) return {with_layout(x, x.impl().layout), false};
  const Tensor fresh = from_codes(*std::move(codes));
  return {fresh, recipe_of(fresh) != nullptr};
}

/// Sums of sums would make a chain as long as the graph, so their values are made now.
int64_t unit_as_term(const Tensor& x) {
  const auto recipe = recipe_of(x);
  if (recipe && !recipe->is_sum) return recipe->unit;
  x.raw_data();
  return 1;
}

}  // namespace

Tensor deferred_tensor(const Layout& layout, Recipe recipe, std::initializer_list<Tensor> sources,
                       std::shared_ptr<const Codes> codes) {
  for (const Tensor& source : sources) {
    if (!recipe.is_sum) source.raw_data();
  }
  auto storage = make_recycled<Storage>(layout.shape.numel() * element_size(float32),
                                        make_recycled<Recipe>(std::move(recipe)), std::move(codes));
  for (const Tensor& source : sources) source.impl().storage->add_reader(storage);
  return make_tensor(std::move(storage), {layout.shape, layout.strides}, float32);
}

std::shared_ptr<const Recipe> recipe_of(const Tensor& x) {
  Storage& storage = *x.impl().storage;
  auto recipe = storage.recipe();
  return recipe && x.nbytes() == storage.bytes() && x.is_dense() ? recipe : nullptr;
}

Stretches::Stretches(const Tensor& x, int64_t unit) : x_(x), recipe_(recipe_of(x)) {
  if (recipe_ && recipe_->unit > 0 && unit % recipe_->unit == 0) {
    unit_ = recipe_->unit;
    make_ = recipe_->prepare();
  } else {
    recipe_ = nullptr;
    x.raw_data();  // Made now, before threads share this.
  }
}

const float* Stretches::read(int64_t first, int64_t count, float* to) const {
  if (!make_) return x_.data<float>() + first;
  make_(to, first, count, nullptr);
  return to;
}

const void* Stretches::make_in(Block& scratch, int64_t first, int64_t count) const {
  scratch = Block();
  scratch = Block(count * element_size(float32));
  for_each_stretch(count, unit_, [&](int64_t offset, int64_t length) {
    make_(scratch.get<float>() + offset, first + offset, length, nullptr);
  });
  return scratch.get();
}

void Stretches::add(float* to, int64_t first, int64_t count, const float* addend) const {
  if (make_) return make_(to, first, count, addend);
  const auto kernel = kernels<ElementwiseKernels>().of[static_cast<int>(Formula::add)];
  kernel(to, x_.data<float>() + first, addend, addend, count);
}

bool can_add_deferred(const Tensor& a, const Tensor& b) {
  return (recipe_of(a) || recipe_of(b)) && a.numel() > 0 && a.dtype() == b.dtype() &&
         a.shape() == b.shape() && same_layout(a.shape(), a.strides(), b.strides());
}

Tensor deferred_sum(const Tensor& first_term, const Tensor& second_term) {
  const Term one_term = own_term(first_term), other_term = own_term(second_term);
  const Tensor &a = one_term.tensor, &b = other_term.tensor;
  const auto prepare = [a, b] {
    // A term that exists goes first, as reading it costs nothing. Of two gradients, the earlier is
    // likelier to be mostly zeros, and so cheaper to add than to write.
    const bool swap = recipe_of(a) != nullptr;
    return [one = Stretches(swap ? b : a), other = Stretches(swap ? a : b)](
               float* to, int64_t first, int64_t count, const float* addend) {
      if (addend != nullptr) one.add(to, first, count, addend);
      other.add(to, first, count, addend != nullptr ? to : one.read(first, count, to));
    };
  };
  const int64_t unit = std::lcm(unit_as_term(a), unit_as_term(b));
  const bool compact = one_term.compact && other_term.compact;
  return deferred_tensor(a.impl().layout, {unit, prepare, true, compact}, {a, b});
}

void add_deferred(const Tensor& sum, const Tensor& addend) {
  auto* values = sum.mutable_data<float>();
  const Stretches stretches(addend);
  for_each_stretch(sum.numel(), stretches.unit(), [&](int64_t first, int64_t count) {
    stretches.add(values + first, first, count, values + first);
  });
}

void make_all(const Recipe& recipe, float* to, int64_t count) {
  const MakeStretch make = recipe.prepare();
  for_each_stretch(count, recipe.unit, [&](int64_t first, int64_t length) {
    make(to + first, first, length, nullptr);
  });
}

}  // namespace stepgrad
