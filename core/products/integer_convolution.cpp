#include <algorithm>
#include <stepgrad/core/kernels/decode.hpp>
#include <stepgrad/core/kernels/winograd.hpp>
#include <stepgrad/core/products/integer_convolution.hpp>
#include <stepgrad/core/products/padded_input.hpp>
#include <stepgrad/core/simd/isa.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <tuple>

namespace stepgrad {
namespace {

constexpr int64_t block_rows = IntegerGemm<uint8_t>::block_rows;
static_assert(block_rows <= DepthwiseProduct::block_pixels);
// The plan is made once, for more examples than a tensor can hold; a run uses its first rows.
constexpr int64_t any_batch = int64_t{1} << 31;
constexpr int64_t cached_input_bytes = 64'000;
constexpr int64_t cached_sums = 13'000;
constexpr int64_t cached_steps = 288;       // A panel this deep stays in the first-level cache.
constexpr int64_t least_useful_steps = 16;  // Below this, storing sums costs more than quads save.

Tensor whole_numbers(Codes codes) {
  std::fill(codes.scale.begin(), codes.scale.end(), 1.F);
  return decode(codes);
}

bool fits_int8(const Codes& codes) {
  return std::all_of(codes.zero.begin(), codes.zero.end(),
                     [&](int32_t zero) { return zero <= 128 && codes.top - zero <= 127; });
}

}  // namespace

int64_t largest_magnitude(const Codes& codes) {
  int64_t largest = 1;
  for (const int32_t zero : codes.zero)
    largest = std::max<int64_t>({largest, zero, codes.top - zero});
  return largest;
}

IntegerConvolution::IntegerConvolution(const ConvGeometry& geometry, const Codes& weight,
                                       int32_t input_zero, int input_top)
    : geometry_(geometry.with_batch(any_batch)),
      plan_(geometry_, weight.bytes.strides()),
      input_zero_(input_zero) {
  Offsets(block_rows, geometry.output[1]).list(0, block_rows, sum_rows_.data());
  const int64_t largest_product = largest_magnitude(weight) * std::max(input_top, 1);
  const int64_t depth = plan_.products[0].input.columns.count();
  const int64_t taps = geometry.weight.slice(2, geometry.weight.size()).numel();

  // Float32 holds integers up to 2^24 exactly, and multiplies them as fast as any integer lane.
  if (geometry.depthwise() && taps * largest_product <= (1 << 24)) {
    const Tensor centered = whole_numbers(weight);
    plan_ = ConvPlan(geometry_, centered.strides());
    for (const auto& product : plan_.products)
      depthwise_.emplace_back(product, centered.data<float>());
    return;
  }

  const auto& family = kernels<GemmKernels>();
  const int64_t quad_steps = std::min(cached_steps, family.quad_sum_limit / (2 * largest_product));
  const bool quads =
      fits_int8(weight) && quad_steps >= std::clamp<int64_t>(depth / 3, 1, least_useful_steps);
  if (!quads && suits_winograd(geometry) && 4 * depth * largest_product <= INT32_MAX &&
      geometry.input[1] % kernels<WinogradKernels>().pair_lanes == 0) {
    winograd_.emplace(geometry, whole_numbers(weight), input_zero);
    return;
  }
  for (const auto& product : plan_.products) {
    for (int64_t group = 0; group < geometry.groups; ++group) {
      if (quads) {
        quads_.emplace_back(family.quads, quad_steps, product, group, weight, input_zero);
      } else {
        pairs_.emplace_back(family.pairs, cached_steps, product, group, weight, 0);
      }
    }
  }
}

void IntegerConvolution::run(const uint8_t* input, int64_t batch, UseSums use) const {
  if (batch == 0) return;
  if (winograd_) return run_winograd(input, batch, use);
  if (!quads_.empty()) return run_batch<uint8_t>(input, batch, use);
  if (!pairs_.empty()) return run_batch<int16_t>(input, batch, use);
  run_batch<float>(input, batch, use);
}

template <class Element>
void IntegerConvolution::run_batch(const uint8_t* input, int64_t batch, UseSums use) const {
  // A few examples at a time, so that their padded copy is still in the cache when it is read.
  const int64_t pixels = geometry_.output.slice(2, geometry_.output.size()).numel();
  const int64_t padded_bytes = plan_.padded.example_size() * int64_t{sizeof(Element)};
  const int64_t few =
      std::max(cached_input_bytes / (padded_bytes + 1), ceil_div(block_rows, pixels));
  parallel_for(batch, pixels * pixel_cost(), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += few)
      run_examples<Element>(input, first, std::min(few, end - first), use);
  });
}

template <class Element>
void IntegerConvolution::run_examples(const uint8_t* input, int64_t first_example, int64_t examples,
                                      UseSums use) const {
  Shape shape = geometry_.input;
  shape[0] = examples;
  const PaddedInput<Element> padded(plan_, shape, input + first_example * shape.example_size(),
                                    input_zero_);
  const int64_t origin = first_example * geometry_.output.example_size();
  for (size_t index = 0; index < plan_.products.size(); ++index) {
    const int64_t pixels = plan_.products[index].output.rows.count() / any_batch * examples;
    parallel_for(pixels, pixel_cost(), [&](int64_t begin, int64_t end) {
      run_pixels(index, padded.data(), begin, end, origin, use);
    });
  }
}

template <class Element>
void IntegerConvolution::run_pixels(size_t index, const Element* padded, int64_t begin, int64_t end,
                                    int64_t origin, UseSums use) const {
  const ConvPlan::Operand& output = plan_.products[index].output;
  const int64_t channels = geometry_.output[1];
  const Block sums(std::min(block_rows, end - begin) * channels * 4);
  for (int64_t first = begin; first < end; first += block_rows) {
    const int64_t count = std::min(block_rows, end - first);
    sum_block(index, padded, first, count, sums);
    // The pixels of a strided transposed convolution's product lie apart in the output.
    const int64_t together = output.rows.spacing() == channels ? count : 1;
    for (int64_t i = 0; i < count; i += together) {
      const int64_t offset = origin + output.start + output.rows[first + i];
      use({sums.get<int32_t>() + i * channels, offset, together, channels});
    }
  }
}

template <class Element>
void IntegerConvolution::sum_block(size_t index, const Element* padded, int64_t first,
                                   int64_t count, const Block& sums) const {
  if constexpr (std::is_same_v<Element, float>) {
    depthwise_[index].run_block(padded, first, count, nullptr, sums.get<float>(), sum_rows_.data());
    kernels<DecodeKernels>().to_integers(sums.get(), count * geometry_.output[1]);
  } else {
    const auto& gemms =
        std::get<const std::vector<IntegerGemm<Element>>&>(std::tie(quads_, pairs_));
    const ConvPlan::Product& product = plan_.products[index];
    std::array<int64_t, block_rows> rows;
    product.input.rows.list(first, count, rows.data());
    for (int64_t group = 0; group < geometry_.groups; ++group) {
      gemms[index * geometry_.groups + group].run_block(
          padded + product.input.start + product.input.batches[group], rows.data(), count,
          sums.get<int32_t>() + product.output.batches[group], sum_rows_.data());
    }
  }
}

void IntegerConvolution::run_winograd(const uint8_t* input, int64_t batch, UseSums use) const {
  const int64_t channels = geometry_.output[1];
  const int64_t band_size = 2 * geometry_.output[3] * channels;
  const int64_t block_bands = std::max<int64_t>(cached_sums / band_size, 1);
  const int64_t bands = batch * WinogradTile::bands_per_example(geometry_);
  parallel_for(bands, winograd_->band_cost(), [&](int64_t begin, int64_t end) {
    const Block sums(block_bands * band_size * 4);
    for (int64_t first = begin; first < end; first += block_bands) {
      const int64_t last = std::min(first + block_bands, end);
      winograd_->run(input, first, last, nullptr, sums.get<int32_t>());
      const int64_t offset = WinogradTile(geometry_, first).output_offset();
      use({sums.get<int32_t>(), offset,
           (WinogradTile(geometry_, last).output_offset() - offset) / channels, channels});
    }
  });
}

int64_t IntegerConvolution::pixel_cost() const {
  return geometry_.output[1] * (plan_.products[0].input.columns.count() / 16 + 2);
}

}  // namespace stepgrad
