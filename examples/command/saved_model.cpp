#include "command/saved_model.hpp"

#include <filesystem>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/tensor/allocation_limit.hpp>

#include "command/json_file.hpp"
#include "command/models.hpp"
#include "command/options.hpp"
#include "command/run_folder.hpp"

namespace command {

using namespace stepgrad;

namespace {

constexpr const char* description_key = "stepgrad.run";

/// The fields of a schema, listed once for both writing and reading.
void list_fields(auto& schema, auto field) {
  field("columns", schema.columns);
  field("label_columns", schema.label_columns);
  field("file_shape", schema.file_shape);
  field("channels_last", schema.channels_last);
  field("shape", schema.shape);
  field("scaling", schema.scaling);
  field("mean", schema.mean);
  field("std", schema.std);
  field("vocabulary", schema.vocabulary);
  field("classes", schema.classes);
  field("label_per_token", schema.label_per_token);
  field("target_mean", schema.target_mean);
  field("target_std", schema.target_std);
}

Json as_json(const auto& value) { return value; }
Json as_json(const Shape& shape) { return std::vector<int64_t>(shape.begin(), shape.end()); }
Json as_json(const Tensor& x) { return x.defined() ? Json(x.to_vector<double>()) : Json(); }
Json as_json(const nn::Scaling& scaling) { return scaling_names()[static_cast<size_t>(scaling)]; }

void read_field(const Json& json, auto& value) { json.get_to(value); }
void read_field(const Json& json, Shape& shape) {
  for (const int64_t size : json.get<std::vector<int64_t>>()) shape.push_back(size);
}
void read_field(const Json& json, Tensor& x) {
  if (!json.is_null()) x = tensor(json.get<std::vector<double>>());
}
void read_field(const Json& json, nn::Scaling& scaling) {
  scaling = scaling_named(json.get<std::string>());
}

nn::Schema schema_from(const Json& json) {
  nn::Schema schema;
  list_fields(schema, [&](const char* name, auto& value) { read_field(json.at(name), value); });
  schema.validate();
  if (schema.mean.defined()) {
    schema.mean = schema.mean.to(float32);
    schema.std = schema.std.to(float32);
  }
  return schema;
}

std::string description(const std::string& architecture, const nn::Schema& schema) {
  Json json = versioned_json();
  json["model"] = architecture;
  list_fields(schema, [&](const char* name, const auto& value) { json[name] = as_json(value); });
  return dump_json(json);
}

}  // namespace

int64_t description_bytes(const std::string& architecture, const nn::Schema& schema) {
  constexpr int64_t slack = 64;  // For the header's padding, and for how well the graph deflates.
  const Json in_header{{description_key, description(architecture, schema)}};
  return std::ssize(dump_json(in_header)) + std::ssize(dump_json(schema.classes)) + slack;
}

void describe_model_file(const std::string& path, const std::string& architecture,
                         const nn::Schema& schema) {
  TensorFile file = load_safetensors(path);
  file.metadata[description_key] = description(architecture, schema);
  save_safetensors(path, file);
}

SavedModel::SavedModel(const std::string& run_or_file, bool is_trusted)
    : path(file_of(run_or_file, model_file)) {
  TensorFile file = load_safetensors(path);
  STEPGRAD_CHECK(file.metadata.contains(description_key), FileError,
                 "'{}' does not say what data it takes; expected a run's folder, or its {}", path,
                 model_file);
  const Json json = parse_json(file.metadata[description_key], path);
  try {
    architecture = json.at("model").get<std::string>();
    schema = schema_from(json);
  } catch (const std::exception& error) {
    throw FileError(fmt::format("cannot load '{}': {}", path, error.what()));
  }
  const std::string& kind = file.format.kind;
  if (kind == "integer_model") {
    const bool unlimited = is_trusted || std::getenv("STEPGRAD_TRUST_MODELS") != nullptr;
    try {
      integer = quant::IntegerModel::load(
          path, {.max_bytes = unlimited ? std::optional(INT64_MAX) : std::nullopt});
    } catch (const FileError& error) {
      if (!std::string_view(error.what()).ends_with("max_bytes")) throw;
      throw FileError(fmt::format("{}: set STEPGRAD_TRUST_MODELS=1", error.what()));
    }
    return;
  }
  in_float = untrained();
  if (kind == "quantized_state") {
    quant::restore_quantized_state(*in_float, quant::QuantizedState::load(path));
  } else {
    nn::load(*in_float, path);
  }
  in_float->eval();
}

nn::Child<nn::Module> SavedModel::untrained() const try {
  // A weight takes a bit or more in the file, and 32 here, and may be copied.
  const auto file_bytes = static_cast<int64_t>(std::filesystem::file_size(path));
  const AllocationLimit limit((int64_t{64} << 20) + 128 * file_bytes);
  return make_model(architecture, schema);
} catch (const Error& error) {
  throw FileError(fmt::format("'{}' cannot hold the model that it names: {}", path, error.what()));
}

Tensor SavedModel::operator()(const Tensor& arranged) const {
  const NoGrad no_grad;
  const Tensor x = schema.scale(arranged);
  Tensor outputs = integer ? (*integer)(x) : in_float(x);
  STEPGRAD_CHECK(
      outputs.dim() == (schema.label_per_token ? 3 : 2) && outputs.size(-1) == schema.outputs(),
      FileError, "'{}' gives the shape {}, which does not fit its labels", path,
      to_string(outputs.shape()));
  return outputs;
}

std::string describe(const nn::Schema& schema) {
  const char* inputs = schema.scaling == nn::Scaling::pixels   ? "pixels"
                       : schema.scaling == nn::Scaling::pcm    ? "samples"
                       : schema.scaling == nn::Scaling::tokens ? "tokens"
                       : schema.scaling == nn::Scaling::none   ? "values"
                                                               : "standardized values";
  const std::string outputs =
      schema.is_regression()
          ? fmt::format("{} number{} (regression)", schema.outputs(),
                        schema.outputs() > 1 ? "s" : "")
          : fmt::format("{} classes: {}", schema.outputs(), in_quotes(schema.classes));
  return fmt::format("{} {} to {}", to_string(schema.shape), inputs, outputs);
}

}  // namespace command
