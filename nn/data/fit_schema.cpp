#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/ops/comparison.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/indexing.hpp>
#include <stepgrad/core/ops/joining.hpp>
#include <stepgrad/core/ops/unary.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/data/fit_schema.hpp>
#include <stepgrad/nn/data/samples.hpp>

namespace stepgrad::nn {
namespace {

constexpr size_t few_classes = 20;
constexpr int64_t least_signal_size = 64;  // Fewer values are likelier to be unrelated features.
constexpr int64_t max_image_channels = 4;

Scaling choose_scaling(const Tensor& x) {
  if (x.numel() / x.size(0) < least_signal_size && (x.dim() == 2 || x.dtype() != uint8))
    return Scaling::standard;
  // Most images show at once what they are, which saves reading all of them.
  if (x.dtype() == uint8 && x[0].max().item() > 127) return Scaling::pixels;
  const double low = x.min().item(), high = x.max().item();
  if (low >= 0 && high > 127 && high <= 255 && is_whole(x)) return Scaling::pixels;
  if (low >= -1 && high <= 1 && high - low > 0.5) return Scaling::none;
  return x.dtype() == int16 && low < 0 ? Scaling::pcm : Scaling::standard;
}

void choose_shape(Schema& schema, const Shape& wanted) {
  const Shape& file = schema.file_shape;
  schema.shape = wanted.empty() ? file : wanted;
  if (!wanted.empty()) return check_example_shape(file, wanted);
  if (file.size() == 2) schema.shape.insert(0, 1);
  schema.channels_last =
      file.size() == 3 && file[2] <= max_image_channels && file[0] > max_image_channels;
  if (schema.channels_last) schema.shape = {file[2], file[0], file[1]};
}

/// Labels that read alike are one class, which is spelled as the first of them is.
std::vector<std::string> named_classes(const Examples& examples, Task task) {
  static const std::set<std::string> gaps{"na", "n/a", "#n/a", "nan", "null", "?"};
  std::set<std::string_view> seen;
  std::map<std::string, std::string> by_key;
  for (int64_t i = 0; i < examples.size(); ++i) {
    const std::string& name = examples.names[i];
    if (!seen.insert(name).second) continue;
    STEPGRAD_CHECK(task == Task::classification || !gaps.contains(caseless_key(name)), FileError,
                   "{}: got {}, which looks like a missing label; remove the example, or if that "
                   "is a class, set the option task to classification",
                   examples.place(i), in_quotes(name));
    by_key.emplace(spelling_key(name), name);
  }
  std::vector<std::string> classes;
  classes.reserve(by_key.size());
  for (const auto& [key, name] : by_key) classes.push_back(name);
  return classes;
}

/// None for regression.
std::vector<std::string> choose_classes(const Examples& examples, Task task) {
  if (task == Task::regression) return {};
  if (!examples.values.defined()) return named_classes(examples, task);
  const Tensor values = without_one_hot(examples.values);
  const bool guess = task == Task::automatic;
  if (guess && (values.numel() != examples.size() || !is_whole(values))) return {};
  const std::set<double> distinct(values.data<double>(), values.data<double>() + values.numel());
  const double first = *distinct.begin(), span = *distinct.rbegin() - first + 1;
  const bool counted = (first == 0 || first == 1) && span == static_cast<double>(distinct.size());
  const bool repeated = 2 * std::ssize(distinct) <= examples.size();
  if (guess && !(counted && repeated) && distinct.size() > few_classes) return {};
  std::vector<std::string> classes(distinct.size());
  std::transform(distinct.begin(), distinct.end(), classes.begin(), class_name);
  return classes;
}

/// Enough for every token in the inputs, and in labels that are tokens too.
int64_t choose_vocabulary(const Examples& examples, bool label_per_token) {
  double largest = examples.x.max().item();
  if (label_per_token && examples.values.defined())
    largest = std::max(largest, examples.values.max().item());
  STEPGRAD_CHECK(largest < max_classes, FileError, "'{}': got the token {}, expected 0 to {}",
                 examples.name, largest, max_classes - 1);
  return static_cast<int64_t>(std::max(largest, 0.0)) + 1;
}

/// Along axis 1, over the given rows of `convert(x)`. What never varies gets a deviation of 1.
template <class Convert>
std::pair<Tensor, Tensor> mean_and_deviation(const Tensor& x, const Tensor& rows, int64_t channels,
                                             Convert convert) {
  constexpr int64_t values_at_once = 1 << 18;
  const int64_t example_size = x.numel() / x.size(0), run = example_size / channels;
  std::vector<double> origin, sums(channels), squares(channels);
  for (const Tensor& some : split(rows, std::max<int64_t>(1, values_at_once / example_size))) {
    const Tensor part = convert(index_select(x, 0, some)).to(float64).contiguous();
    const auto* value = part.data<double>();
    // Sums about the first value keep their digits however far from 0 the data lies.
    while (std::ssize(origin) < channels) origin.push_back(value[origin.size() * run]);
    for (int64_t row = some.numel(); row > 0; --row) {
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t i = 0; i < run; ++i) {
          const double offset = *value++ - origin[c];
          sums[c] += offset;
          squares[c] += offset * offset;
        }
      }
    }
  }
  const Tensor shift = tensor(sums) / (rows.numel() * run);
  const Tensor deviation = sqrt(tensor(squares) / (rows.numel() * run) - square(shift));
  return {tensor(origin) + shift, where(deviation > 1e-30, deviation, 1)};
}

}  // namespace

Schema choose_schema(const Examples& train, const Examples* test, const SchemaOptions& options) {
  Schema schema{.columns = train.columns,
                .label_columns = train.label_columns,
                .file_shape = train.x.shape().slice(1, train.x.dim())};
  choose_shape(schema, options.shape);
  schema.scaling =
      options.scaling == Scaling::automatic ? choose_scaling(train.x) : options.scaling;
  if (schema.scaling == Scaling::tokens) {
    schema.label_per_token = train.values.defined() && train.values.shape() == train.x.shape() &&
                             options.task != Task::regression;
    schema.vocabulary = std::max(choose_vocabulary(train, schema.label_per_token),
                                 test ? choose_vocabulary(*test, schema.label_per_token) : 0);
  }
  if (schema.label_per_token) {
    for (int64_t token = 0; token < schema.vocabulary; ++token)
      schema.classes.push_back(std::to_string(token));
  } else {
    schema.classes = choose_classes(train, options.task);
  }
  STEPGRAD_CHECK(schema.classes.size() != 1, FileError,
                 "'{}': every label is {}, expected two classes or more", train.name,
                 in_quotes(schema.classes));
  STEPGRAD_CHECK(std::ssize(schema.classes) <= max_classes, FileError,
                 "'{}': got {} classes, expected at most {}; are these the labels?", train.name,
                 schema.classes.size(), max_classes);
  STEPGRAD_CHECK(!schema.is_regression() || train.values.defined(), FileError,
                 "'{}': its labels are text, and regression needs numbers", train.name);
  return schema;
}

void measure_scaling(Schema& schema, const Examples& examples, const Tensor& rows) {
  const auto as_it_is = [](const Tensor& x) { return x; };
  const bool pcm = schema.scaling == Scaling::pcm;
  if (pcm || schema.scaling == Scaling::standard) {
    const auto [mean, deviation] =
        mean_and_deviation(schema.arrange(examples), rows, pcm ? 1 : schema.shape[0],
                           [&](const Tensor& x) { return pcm ? pcm_to_float(x) : x; });
    schema.mean = mean.to(float32);
    schema.std = deviation.to(float32);
  }
  if (!schema.is_regression()) return;
  const Tensor values = examples.values.reshape({examples.size(), -1});
  std::tie(schema.target_mean, schema.target_std) =
      mean_and_deviation(values, rows, values.size(1), as_it_is);
}

}  // namespace stepgrad::nn
