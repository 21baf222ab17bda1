#include "command/models.hpp"

#include <stepgrad/core/support/check.hpp>

#include "zoo/layer_list.hpp"

namespace command {

using namespace stepgrad;

namespace {

constexpr const char* zoo_names = "spiral, mlp, cnn, resnet8, dscnn, gpt";

/// With causal attention, only the last position has seen the whole sequence.
struct LastPosition : nn::Module {
  Tensor forward(const Tensor& x) override { return x.select(1, -1); }
};

nn::Child<nn::Module> make_gpt(const nn::Schema& schema) {
  STEPGRAD_CHECK(schema.shape.size() == 1, ValueError,
                 "gpt: got examples of shape {}, expected rows of tokens", to_string(schema.shape));
  zoo::Gpt gpt(schema.vocabulary, schema.shape[0], schema.outputs());
  if (schema.label_per_token) return gpt;
  return nn::sequential(std::move(gpt), LastPosition());
}

}  // namespace

nn::Child<nn::Module> make_model(const std::string& name, const nn::Schema& schema) {
  constexpr int64_t max_example_size = 1 << 20;  // It bounds the zoo's first Linear layers.
  STEPGRAD_CHECK(schema.shape.numel() <= max_example_size, ValueError,
                 "got examples of shape {}, expected at most {} values in each",
                 to_string(schema.shape), max_example_size);
  STEPGRAD_CHECK((name == "gpt") == (schema.scaling == nn::Scaling::tokens), ValueError,
                 "--model gpt takes --scaling tokens, and no other model does");
  if (name == "gpt") return make_gpt(schema);
  const zoo::Problem problem{schema.shape, schema.outputs()};
  if (name == "spiral") return zoo::spiral(problem);
  if (name == "mlp") return zoo::mlp(problem);
  if (name == "cnn") return zoo::cnn(problem);
  if (name == "resnet8") return zoo::resnet8(problem);
  if (name == "dscnn") return zoo::dscnn(problem);
  if (name == "linear") return zoo::from_layer_list("", problem);
  STEPGRAD_CHECK(name.find_first_of(":, ") != std::string::npos, ValueError,
                 "--model: got {}, expected one of linear, {}, or a list of layers such as "
                 "linear:64,relu",
                 in_quotes(name), zoo_names);
  return zoo::from_layer_list(name, problem);
}

std::string choose_model(const std::string& name, const nn::Schema& schema) {
  if (name != "auto") return name;
  if (schema.scaling == nn::Scaling::tokens) return "gpt";
  return schema.shape.size() > 1 ? "cnn" : "mlp";
}

std::string model_help() {
  return fmt::format(
      "One of linear, {}; auto is cnn for images and else mlp. Or a list such as "
      "conv:16,bn,relu,pool,linear:64,relu, to which the output layer is added. Its words: {}",
      zoo_names, zoo::layer_list_words());
}

}  // namespace command
