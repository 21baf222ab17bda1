#include <algorithm>
#include <cmath>
#include <cstring>
#include <stepgrad/core/autograd/op.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/data/augment.hpp>

namespace stepgrad::nn {
namespace {

void check_batch(const char* name, const Tensor& batch, int least_rank) {
  STEPGRAD_CHECK(batch.dim() >= least_rank, ValueError,
                 "{}: got shape {}, expected a batch with {} axes or more", name,
                 to_string(batch.shape()), least_rank);
  STEPGRAD_CHECK(!batch.requires_grad() || !is_grad_enabled(), ValueError,
                 "{}: it has no gradient; pass data, or detach() the tensor", name);
}

/// The lines along the last axis of a contiguous batch, as bytes.
template <class Byte>
struct ByteLines {
  ByteLines(const Tensor& batch, Byte* data)
      : data(data),
        length(batch.size(-1)),
        element(element_size(batch.dtype())),
        per_example(batch.shape().slice(1, batch.dim() - 1).numel()) {}
  Byte* at(int64_t example, int64_t line) const {
    return data + (example * per_example + line) * length * element;
  }
  Byte* data;
  int64_t length, element, per_example;
};

/// Fills a batch of zeros from the lines of another.
struct LineCopier {
  LineCopier(const Tensor& batch, const Shape& shape)
      : source(batch.contiguous()), result(zeros(shape, batch.dtype())) {}

  /// Sets element i of a line to element i + offset of a source line, wherever there is one.
  void copy(int64_t example, int64_t line, int64_t source_line, int64_t offset) const {
    const int64_t first = std::max<int64_t>(0, -offset);
    const int64_t count = std::min(to.length, from.length - offset) - first;
    if (count <= 0) return;
    std::memcpy(to.at(example, line) + first * to.element,
                from.at(example, source_line) + (first + offset) * to.element, count * to.element);
  }

  Tensor source, result;
  ByteLines<const char> from{source, static_cast<const char*>(source.raw_data())};
  ByteLines<char> to{result, static_cast<char*>(result.mutable_raw_data())};
};

std::vector<int64_t> draw_between(int64_t low, int64_t high, int64_t count, Generator& generator) {
  return randint(low, high + 1, {count}, int64, generator).to_vector<int64_t>();
}

double samples_per_unit(const TimeShiftOptions& options, int64_t length) {
  if (options.unit == ShiftUnit::samples) return 1;
  if (options.unit == ShiftUnit::fraction) return static_cast<double>(length);
  STEPGRAD_CHECK(options.sample_rate > 0, ValueError,
                 "random_time_shift: got sample_rate {}; shifts in seconds need one above 0",
                 options.sample_rate);
  return options.sample_rate;
}

}  // namespace

Tensor random_crop(const Tensor& images, const Sizes& size, const Sizes& padding,
                   Generator& generator) {
  const char* name = "random_crop";
  const Shape window = size.per_axis(name, "size", 2, 1),
              pad = padding.per_axis(name, "padding", 2, 0);
  Op op(name, {images}, {{"size", window}, {"padding", pad}});
  check_batch(name, images, 3);
  const int64_t batch = images.size(0), height = images.size(-2), width = images.size(-1);
  STEPGRAD_CHECK(window[0] <= height + 2 * pad[0] && window[1] <= width + 2 * pad[1], ValueError,
                 "{}: a window of {} does not fit images of shape {} with padding {}", name,
                 to_string(window), to_string(images.shape()), to_string(pad));
  Shape shape = images.shape();
  shape[images.dim() - 2] = window[0];
  shape.back() = window[1];
  const auto tops = draw_between(-pad[0], height + pad[0] - window[0], batch, generator);
  const auto lefts = draw_between(-pad[1], width + pad[1] - window[1], batch, generator);
  const LineCopier copier(images, shape);
  for (int64_t example = 0; example < batch; ++example) {
    for (int64_t line = 0; line < copier.to.per_example; ++line) {
      const int64_t plane = line / window[0], row = line % window[0] + tops[example];
      if (row >= 0 && row < height)
        copier.copy(example, line, plane * height + row, lefts[example]);
    }
  }
  return op.finish(copier.result);
}

Tensor random_horizontal_flip(const Tensor& images, double p, Generator& generator) {
  const char* name = "random_horizontal_flip";
  Op op(name, {images}, {{"p", p}});
  check_batch(name, images, 2);
  STEPGRAD_CHECK(p >= 0 && p <= 1, ValueError, "{}: got p = {}, expected 0 to 1", name, p);
  const auto draws = rand({images.size(0)}, float64, generator).to_vector<double>();
  Tensor result = empty(images.shape(), images.dtype()).copy_(images);
  const int64_t width = images.size(-1),
                per_example = images.shape().slice(1, images.dim()).numel();
  visit_dtype(images.dtype(), [&]<class T>() {
    T* example = result.mutable_data<T>();
    for (const double draw : draws) {
      for (int64_t i = 0; draw < p && i < per_example; i += width)
        std::reverse(example + i, example + i + width);
      example += per_example;
    }
  });
  return op.finish(std::move(result));
}

Tensor random_time_shift(const Tensor& waveforms, const TimeShiftOptions& options,
                         Generator& generator) {
  const char* name = "random_time_shift";
  check_batch(name, waveforms, 2);
  const int64_t length = waveforms.size(-1);
  const double scale = samples_per_unit(options, length);
  const double least = std::round(options.min_shift * scale),
               most = std::round(options.max_shift * scale);
  STEPGRAD_CHECK(
      options.min_shift <= options.max_shift &&
          std::max(-least, most) <= static_cast<double>(length),
      ValueError,
      "{}: got shifts from {} to {} samples, expected min_shift <= max_shift, within the "
      "length {}; check the unit",
      name, least, most, length);
  Op op(name, {waveforms},
        {{"min_shift", least}, {"max_shift", most}, {"rollover", int64_t{options.rollover}}});
  const auto shifts = draw_between(static_cast<int64_t>(least), static_cast<int64_t>(most),
                                   waveforms.size(0), generator);
  const LineCopier copier(waveforms, waveforms.shape());
  for (int64_t example = 0; example < waveforms.size(0); ++example) {
    const int64_t shift = shifts[example];
    for (int64_t line = 0; line < copier.to.per_example; ++line) {
      copier.copy(example, line, line, -shift);
      if (options.rollover)
        copier.copy(example, line, line, (shift > 0 ? length : -length) - shift);
    }
  }
  return op.finish(copier.result);
}

}  // namespace stepgrad::nn
