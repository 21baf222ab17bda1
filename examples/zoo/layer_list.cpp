#include "zoo/layer_list.hpp"

#include <algorithm>
#include <cmath>
#include <stepgrad/core/io/cell_numbers.hpp>

namespace stepgrad::zoo {
namespace {

constexpr size_t max_layers = 1000;
constexpr double max_size = 1 << 20;

/// Follows the shape of an example through layers, and adds them to a model if there is one.
class Stack {
 public:
  Stack(const Shape& input, LayerListLimits limits, nn::Sequential* model)
      : shape_(input), limits_(limits), model_(model) {}

  std::vector<double> numbers;  ///< Those after the present word.
  bool norm_follows = false;    ///< It would cancel a bias.

  template <class Layer, class... Arguments>
  void add(const Arguments&... arguments) {
    if (model_ != nullptr) model_->append(Layer(arguments...));
  }

  void linear(int64_t width) {
    if (shape_.size() > 1) flatten();
    count_weights(static_cast<double>(shape_[0]) * static_cast<double>(width));
    add<nn::Linear>(shape_[0], width, nn::LinearOptions{.bias = !norm_follows});
    shape_ = {width};
  }

  /// With no `channels` it is depthwise.
  void convolution(std::optional<int64_t> channels, int64_t kernel, int64_t stride) {
    const int axes = spatial_axes();
    const int64_t in = shape_[0], groups = channels ? 1 : in, padding = (kernel - 1) / 2;
    shape_[0] = channels.value_or(in);
    slide(kernel, stride, padding);
    count_weights(static_cast<double>(channels.value_or(1)) * static_cast<double>(in) *
                  std::pow(kernel, axes));
    add<nn::ConvNd>(
        axes, false, in, shape_[0], kernel,
        nn::ConvLayerOptions{
            .stride = stride, .padding = padding, .groups = groups, .bias = !norm_follows});
  }

  void pool(Pool kind) {
    const int axes = spatial_axes();
    const int64_t window = size(0, 2);
    slide(window, window, 0);
    add<nn::PoolNd>(kind, axes, window);
  }

  void global_average() {
    const int axes = spatial_axes();
    add<nn::AdaptivePoolNd>(Pool::avg, axes, 1);
    shape_ = {shape_[0]};
    add<nn::Flatten>();
  }

  void batch_norm() {
    count_weights(4 * static_cast<double>(shape_[0]));
    add<nn::BatchNormNd>(std::max(shape_.size() - 1, 1), shape_[0]);
  }

  void flatten() {
    add<nn::Flatten>();
    shape_ = {shape_.numel()};
  }

  /// One of `numbers`, as a size.
  int64_t size(size_t position, int64_t otherwise = 0) const {
    const double value =
        position < numbers.size() ? numbers[position] : static_cast<double>(otherwise);
    if (value < 1 || value > max_size || value != std::floor(value))
      throw ValueError("expected a whole number from 1 to 1048576 after the colon");
    return static_cast<int64_t>(value);
  }

 private:
  int spatial_axes() {
    if (shape_.size() == 1) {
      add<AsOneChannel>();
      shape_.insert(0, 1);
    }
    return shape_.size() - 1;
  }

  void slide(int64_t window, int64_t stride, int64_t padding) {
    auto values = static_cast<double>(shape_[0]);
    for (int axis = 1; axis < shape_.size(); ++axis) {
      if (shape_[axis] + 2 * padding < window)
        throw ValueError("its window is larger than its input, of size " +
                         std::to_string(shape_[axis]));
      shape_[axis] = (shape_[axis] + 2 * padding - window) / stride + 1;
      values *= static_cast<double>(shape_[axis]);
    }
    if (values > static_cast<double>(limits_.values))
      throw ValueError("it gives more than " + std::to_string(limits_.values) +
                       " values for each example");
  }

  void count_weights(double more) {
    weights_ += more;
    if (weights_ > static_cast<double>(limits_.weights))
      throw ValueError("it takes the model past " + std::to_string(limits_.weights) + " weights");
  }

  Shape shape_;
  LayerListLimits limits_;
  nn::Sequential* model_;
  double weights_ = 0;
};

struct Word {
  std::string_view name, arguments;
  void (*add)(Stack&);
};

constexpr Word words[] = {
    {"linear", ":WIDTH", [](Stack& s) { s.linear(s.size(0)); }},
    {"conv", ":CHANNELS[:KERNEL[:STRIDE]]",
     [](Stack& s) { s.convolution(s.size(0), s.size(1, 3), s.size(2, 1)); }},
    {"depthwise", "[:KERNEL[:STRIDE]]",
     [](Stack& s) { s.convolution({}, s.size(0, 3), s.size(1, 1)); }},
    {"pool", "[:SIZE]", [](Stack& s) { s.pool(Pool::max); }},
    {"avgpool", "[:SIZE]", [](Stack& s) { s.pool(Pool::avg); }},
    {"gap", "", [](Stack& s) { s.global_average(); }},
    {"flatten", "", [](Stack& s) { s.flatten(); }},
    {"bn", "", [](Stack& s) { s.batch_norm(); }},
    {"dropout", "[:P]",
     [](Stack& s) { s.add<nn::Dropout>(s.numbers.empty() ? 0.5 : s.numbers[0]); }},
    {"relu", "", [](Stack& s) { s.add<nn::ReLU>(); }},
    {"relu6", "", [](Stack& s) { s.add<nn::ReLU6>(); }},
    {"hardtanh", "", [](Stack& s) { s.add<nn::Hardtanh>(); }},
    {"gelu", "", [](Stack& s) { s.add<nn::GELU>(); }},
    {"silu", "", [](Stack& s) { s.add<nn::SiLU>(); }},
    {"tanh", "", [](Stack& s) { s.add<nn::Tanh>(); }},
    {"sigmoid", "", [](Stack& s) { s.add<nn::Sigmoid>(); }},
};

/// It stops at one more than `max_layers`.
std::vector<std::string_view> split_layers(std::string_view text) {
  std::vector<std::string_view> parts;
  while (!text.empty() && parts.size() <= max_layers) {
    const size_t length = std::min(text.find_first_of(", \t\r\n"), text.size());
    if (length > 0) parts.push_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return parts;
}

void add_layer(Stack& stack, std::string_view layer) {
  const std::string_view name = layer.substr(0, layer.find(':'));
  const auto* word = std::find_if(std::begin(words), std::end(words),
                                  [&](const Word& known) { return known.name == name; });
  if (word == std::end(words)) throw ValueError("expected one of " + layer_list_words());
  const auto most = std::count(word->arguments.begin(), word->arguments.end(), ':');
  stack.numbers.clear();
  for (std::string_view rest = layer.substr(name.size()); !rest.empty();) {
    const std::string_view part = rest.substr(1, rest.find(':', 1) - 1);
    rest.remove_prefix(1 + part.size());
    const std::optional<double> number = parse_number(part, '.');
    if (!number || std::ssize(stack.numbers) == most)
      throw ValueError("expected " + std::string(name).append(word->arguments));
    stack.numbers.push_back(*number);
  }
  word->add(stack);
}

void add_layers(Stack stack, const std::vector<std::string_view>& layers) {
  for (size_t i = 0; i < layers.size(); ++i) {
    stack.norm_follows = i + 1 < layers.size() && layers[i + 1] == "bn";
    try {
      add_layer(stack, layers[i]);
    } catch (Error& error) {
      error.locate("layer " + std::to_string(i + 1) + " of the list, " + in_quotes(layers[i]));
      throw;
    }
  }
}

}  // namespace

nn::Sequential from_layer_list(std::string_view list, const Problem& problem,
                               LayerListLimits limits) {
  const std::string lowered = lower_case(list);
  const std::string last = "linear:" + std::to_string(problem.outputs);
  std::vector<std::string_view> layers = split_layers(lowered);
  if (layers.size() > max_layers) throw ValueError("a layer list may have at most 1000 layers");
  if (layers.empty() || layers.back() != last) layers.emplace_back(last);

  add_layers(Stack(problem.input, limits, nullptr), layers);  // Checks every size first.
  nn::Sequential model;
  add_layers(Stack(problem.input, limits, &model), layers);
  return model;
}

std::string layer_list_words() {
  std::string all;
  for (const Word& word : words)
    all.append(all.empty() ? "" : ", ").append(word.name).append(word.arguments);
  return all;
}

}  // namespace stepgrad::zoo
