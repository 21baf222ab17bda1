#pragma once

#include <stepgrad/nn/data/examples.hpp>

namespace stepgrad::nn {

inline constexpr int64_t max_classes = 1 << 16;  ///< And tokens.

/// How raw inputs become what a model takes.
enum class Scaling {
  automatic,
  standard,  ///< To mean 0 and deviation 1, for each feature or channel.
  pixels,    ///< From 0 to 255 onto [0, 1].
  pcm,       ///< From 16-bit samples onto [-1, 1], and then to mean 0 and deviation 1.
  none,
  tokens,  ///< Whole numbers that stay int64, for an embedding.
};

/// What a model needs to know of its data, so that it can later take raw rows and give labels.
struct Schema {
  std::vector<std::string> columns, label_columns;  ///< Empty for arrays.
  Shape file_shape;                                 ///< Of one example, as its file held it.
  bool channels_last = false;                       ///< In the file.
  Shape shape;                                      ///< Of one example, as the model takes it.

  Scaling scaling = Scaling::none;
  Tensor mean, std;        ///< float32 vectors for `standard` and `pcm`, along axis 1 or of size 1.
  int64_t vocabulary = 0;  ///< For `tokens`.

  std::vector<std::string> classes;  ///< Empty for regression.
  bool label_per_token = false;      ///< Then labels have the shape of the inputs.
  Tensor target_mean, target_std;    ///< float64 vectors, for regression.

  bool is_regression() const { return classes.empty(); }
  /// The size of the model's last axis.
  int64_t outputs() const;

  /// The examples' inputs in the model's shape, not yet scaled: bytes stay bytes.
  Tensor arrange(const Examples& examples) const;
  /// What the model takes, from a batch of those.
  Tensor scale(const Tensor& arranged) const;
  /// What the model should give: int64 classes, or float32 [count, outputs] of deviation 1.
  Tensor targets(const Examples& examples) const;
  /// A regression model's outputs in the labels' own units, as float64.
  Tensor unscale(const Tensor& outputs) const;

  /// Throws unless the fields agree, as those from a file might not.
  void validate() const;
};

/// Throws unless an example of one shape can be given the other.
void check_example_shape(const Shape& file_shape, const Shape& shape);

/// The name of the class that a number stands for.
std::string class_name(double value);

}  // namespace stepgrad::nn
