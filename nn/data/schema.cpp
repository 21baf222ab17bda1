#include <algorithm>
#include <map>
#include <stepgrad/core/io/raw_array.hpp>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/per_channel.hpp>
#include <stepgrad/nn/data/samples.hpp>
#include <stepgrad/nn/data/schema.hpp>

namespace stepgrad::nn {
namespace {

Shape with_count(int64_t count, Shape example) {
  example.insert(0, count);
  return example;
}

/// Without its axes of size 1.
Shape squeezed(const Shape& shape) {
  Shape result;
  for (const int64_t size : shape) {
    if (size != 1) result.push_back(size);
  }
  return result;
}

/// `x` as an integer dtype, all of whose values must be from `least` to `most`.
Tensor whole_numbers(const Tensor& x, DType dtype, int64_t least, int64_t most, const char* what,
                     const std::string& file) {
  if (x.dtype() == dtype && dtype != int64) return x;
  const double low = x.min().item(), high = x.max().item();
  STEPGRAD_CHECK(
      is_whole(x) && low >= static_cast<double>(least) && high <= static_cast<double>(most),
      FileError, "'{}' has values from {} to {}, expected {}: whole numbers from {} to {}", file,
      low, high, what, least, most);
  return x.to(dtype);
}

Tensor class_indices(const Examples& examples, const Schema& schema) {
  std::map<std::string, int64_t> by_name;  // Most labels are found without making their key.
  for (int64_t i = 0; i < std::ssize(schema.classes); ++i) {
    by_name.emplace(schema.classes[i], i);
    by_name.emplace(spelling_key(schema.classes[i]), i);
  }
  const Tensor values = examples.values.defined() && !schema.label_per_token
                            ? without_one_hot(examples.values)
                            : examples.values;
  const Shape shape = with_count(examples.size(), schema.label_per_token ? schema.shape : Shape());
  const int64_t count = values.defined() ? values.numel() : examples.size();
  STEPGRAD_CHECK(count == shape.numel(), FileError,
                 "'{}': got {} labels, expected the shape {}; for several values an example, set "
                 "the option task to regression",
                 examples.name, count, to_string(shape));
  const auto index_of = [&](const std::string& name, int64_t position) {
    auto found = by_name.find(name);
    if (found == by_name.end()) found = by_name.find(spelling_key(name));
    STEPGRAD_CHECK(found != by_name.end(), FileError,
                   "{}: got the label {}, which training did not have; expected one of {}",
                   examples.place(position / (count / examples.size())), in_quotes(name),
                   in_quotes(schema.classes));
    return found->second;
  };

  Tensor result = empty(shape, int64);
  auto* indices = result.mutable_data<int64_t>();
  const double* numbers = values.defined() ? values.data<double>() : nullptr;
  for (int64_t i = 0; i < count; ++i)
    indices[i] = numbers ? index_of(class_name(numbers[i]), i) : index_of(examples.names[i], i);
  return result;
}

bool is_vector(const Tensor& x, int64_t size) { return x.defined() && x.shape() == Shape{size}; }

}  // namespace

std::string class_name(double value) { return fmt::format("{}", value + 0.0); }  // Not "-0".

void check_example_shape(const Shape& file_shape, const Shape& shape) {
  const auto elements = [](const Shape& sizes) {
    const bool positive = std::all_of(sizes.begin(), sizes.end(), [](int64_t n) { return n > 0; });
    const bool takes_batch_axis = !sizes.empty() && sizes.size() < max_rank;
    return positive && takes_batch_axis ? claimed_bytes(sizes, 1) : 0;
  };
  STEPGRAD_CHECK(elements(shape) > 0 && elements(shape) == elements(file_shape), ValueError,
                 "examples of shape {} cannot take the shape {}", to_string(file_shape),
                 to_string(shape));
}

int64_t Schema::outputs() const {
  return is_regression() ? target_mean.numel() : std::ssize(classes);
}

Tensor Schema::arrange(const Examples& examples) const {
  Tensor x = examples.x;
  if (squeezed(x.shape()) == squeezed(file_shape)) x = x.reshape(with_count(1, file_shape));
  const Shape found = squeezed(x.shape().slice(1, x.dim()));
  const bool as_in_file = found == squeezed(file_shape) || found == Shape{shape.numel()};
  STEPGRAD_CHECK(as_in_file || found == squeezed(shape), FileError,
                 "'{}' has examples of shape {}, expected {}", examples.name,
                 to_string(x.shape().slice(1, x.dim())), to_string(file_shape));
  if (as_in_file && channels_last) x = x.reshape(with_count(-1, file_shape)).permute({0, 3, 1, 2});
  x = x.reshape(with_count(-1, shape));
  switch (scaling) {
    case Scaling::pixels: return whole_numbers(x, uint8, 0, 255, "pixels", examples.name);
    case Scaling::pcm: return whole_numbers(x, int16, -32768, 32767, "samples", examples.name);
    case Scaling::tokens:
      return whole_numbers(x, int64, 0, vocabulary - 1, "tokens", examples.name);
    default: return x;
  }
}

Tensor Schema::scale(const Tensor& arranged) const {
  if (scaling == Scaling::tokens) return arranged;
  if (scaling == Scaling::pixels) return convert_image_dtype(arranged);
  Tensor x = scaling == Scaling::pcm ? pcm_to_float(arranged) : arranged.to(float32);
  if (!mean.defined()) return x;
  const Shape along_channels = per_channel_shape(mean.numel(), shape.size() - 1);
  return (x - mean.view(along_channels)) / std.view(along_channels);
}

Tensor Schema::targets(const Examples& examples) const {
  if (!is_regression()) return class_indices(examples, *this);
  STEPGRAD_CHECK(
      examples.values.defined() && examples.values.numel() == examples.size() * outputs(),
      FileError, "'{}': expected {} number(s) as the label of each example", examples.name,
      outputs());
  return ((examples.values.reshape({-1, outputs()}) - target_mean) / target_std).to(float32);
}

Tensor Schema::unscale(const Tensor& outputs) const {
  return outputs.to(float64) * target_std + target_mean;
}

void Schema::validate() const {
  check_example_shape(file_shape, shape);
  STEPGRAD_CHECK(!channels_last || file_shape.size() == 3, ValueError,
                 "examples of shape {} have no channels to put first", to_string(file_shape));
  STEPGRAD_CHECK(vocabulary <= max_classes && std::ssize(classes) <= max_classes, ValueError,
                 "got more than {} tokens or classes", max_classes);
  const bool standardized = scaling == Scaling::standard || scaling == Scaling::pcm;
  const int64_t channels = scaling == Scaling::pcm ? 1 : shape[0];
  STEPGRAD_CHECK(standardized ? is_vector(mean, channels) && is_vector(std, channels)
                              : !mean.defined() && scaling != Scaling::automatic,
                 ValueError, "the scaling does not fit examples of shape {}", to_string(shape));
  STEPGRAD_CHECK(!is_regression() || (target_mean.defined() && outputs() > 0 &&
                                      is_vector(target_std, outputs()) && !label_per_token),
                 ValueError, "expected classes, or a mean and deviation for each target");
}

}  // namespace stepgrad::nn
