#pragma once

#include <stepgrad/nn/data/schema.hpp>

// Choosing a schema for new data.
namespace stepgrad::nn {

struct SchemaOptions {
  /// By default text is classes, as are whole numbers that are few or count up from 0 or 1.
  Task task = Task::automatic;
  /// By default `standard`, unless an example has 64 values or more. Then whole numbers up to 255
  /// are `pixels`, int16 is `pcm`, and values that span about [0, 1] or [-1, 1] get `none`.
  Scaling scaling = Scaling::automatic;
  /// For the model. By default the file's, with channels first: [28, 28] becomes [1, 28, 28], and
  /// [32, 32, 3] becomes [3, 32, 32].
  Shape shape{};
};

/// Everything but the means and deviations. `test` may be null; it only widens the vocabulary.
Schema choose_schema(const Examples& train, const Examples* test, const SchemaOptions& options);

/// Sets the means and deviations from these rows of the examples alone.
void measure_scaling(Schema& schema, const Examples& examples, const Tensor& rows);

}  // namespace stepgrad::nn
