// Descriptions of models, and their state. Whatever loads is then run.
#include <stepgrad/quant.hpp>

#include "command/models.hpp"
#include "command/saved_model.hpp"
#include "fuzz/loose_file.hpp"
#include "fuzz/target.hpp"
#include "support/onnx_cases.hpp"
#include "zoo/layer_list.hpp"

namespace stepgrad::fuzz {
namespace {

// A larger model is valid, but too slow to run under the sanitizers.
constexpr int64_t small_size = 1 << 13;

/// The first byte of an input chooses among `count` things.
size_t choice_of(const std::string& input, size_t count) {
  return static_cast<uint8_t>(input[0] - '0') % count;
}

Tensor some_inputs(Shape example, DType dtype = float32) {
  example.insert(0, 2);
  Generator generator(0);
  return randint(0, 3, example, int64, generator).to(dtype);
}

template <class Saved>
std::string loose_form(const Saved& saved) {
  saved.save(scratch().path("seed"));
  return loosened(scratch().path("seed"));
}

Seeds layer_list_seeds() {
  return {"0linear:8,bn,relu6,dropout:0.1,linear:3", "0conv:2:4:2 gelu avgpool:3 tanh",
          "1depthwise:3:2,silu,pool,gap", "2conv:4,bn,relu,pool:2,flatten,hardtanh",
          "3conv:2:1,sigmoid,avgpool,dropout"};
}

void run_layer_list(const std::string& input) {
  static const Shape shapes[] = {{12}, {2, 9}, {3, 6, 5}, {1, 4, 4, 4}, {1, 2, 2, 2, 2}};
  if (input.empty() || input.size() > 200) return;
  const Shape& shape = shapes[choice_of(input, std::size(shapes))];
  auto model = zoo::from_layer_list(input.substr(1), {shape, 3}, {small_size, small_size});
  model(some_inputs(shape)).sum().backward();
}

nn::Sequential small_network() {
  manual_seed(0);
  return nn::sequential(nn::Conv1d(1, 2, 3), nn::BatchNorm1d(2), nn::ReLU(), nn::Flatten(),
                        nn::Linear(4, 2));
}

/// A run by one of the methods.
struct Training {
  static nn::Sequential prepared(const quant::Method& method) {
    const int bits = method.only_bits > 0 ? method.only_bits : 4;
    nn::Sequential model = small_network();
    quant::prepare(model, some_inputs({1, 4}), quant::options_for_method(method.name, bits, bits));
    return model;
  }
  explicit Training(size_t method) : model(prepared(quant::methods()[method])) {}

  void step_and_convert() {
    const nn::Batch batch = *loader.begin();
    optimizer.zero_grad();
    (nn::cross_entropy(model(batch.x), batch.y) + quant::penalty(model)).backward();
    optimizer.step();
    schedule.step();
    quant::convert(model, {.allow_float = true})(batch.x);
  }

  nn::Sequential model;
  nn::Adam optimizer{model.parameters()};
  nn::CosineAnnealingLR schedule{optimizer, 5};
  nn::DataLoader loader{randn({4, 1, 4}), tensor({0, 1, 0, 1}), {.batch_size = 2, .shuffle = true}};
  nn::Checkpoint checkpoint{
      {"model", model}, {"optimizer", optimizer}, {"schedule", schedule}, {"loader", loader}};
};

Seeds checkpoint_seeds() {
  Seeds seeds;
  for (size_t method = 0; method < quant::methods().size(); ++method) {
    Training training(method);
    training.step_and_convert();
    seeds.push_back(static_cast<char>('0' + method) + loose_form(training.checkpoint));
  }
  return seeds;
}

void run_checkpoint(const std::string& input) {
  // A load that fails changes nothing, so its run serves the next input too.
  static auto& untouched = *new std::vector<std::unique_ptr<Training>>(quant::methods().size());
  if (input.empty()) return;
  const size_t method = choice_of(input, untouched.size());
  if (!untouched[method]) untouched[method] = std::make_unique<Training>(method);
  untouched[method]->checkpoint.load(sealed(input.substr(1)));
  std::exchange(untouched[method], nullptr)->step_and_convert();
}

Seeds quantized_state_seeds() {
  nn::Sequential model = small_network();
  const quant::UniformQuantizer uniform(model, {.bits = 3, .min_size = 1e-5, .float16 = true});
  Seeds seeds{loose_form(uniform.get_quantized_state(true)),
              loose_form(uniform.get_quantized_state(false))};
  for (const int64_t group_size : {0, 2}) {
    nn::Sequential learned = small_network();
    quant::prepare(learned, some_inputs({1, 4}),
                   {.activation_bits = quant::unquantized,
                    .weight_quantizer = quant::diffq({.group_size = group_size})});
    seeds.push_back(loose_form(quant::quantized_state(learned)));
  }
  return seeds;
}

void run_quantized_state(const std::string& input) {
  const auto state = quant::QuantizedState::load(sealed(input));
  nn::Sequential model = small_network();
  quant::restore_quantized_state(model, state);
  model.eval()(some_inputs({1, 4}));
}

Seeds integer_model_seeds() {
  Seeds seeds;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    testing::RandomModel random = testing::random_model(seed);
    seeds.push_back(loose_form(quant::convert(random.model)));
  }
  for (const auto& [name, make] : testing::onnx_cases()) {
    const bool large = name == "resnet8" || name == "dscnn" || name == "float_gpt";
    if (!large) seeds.push_back(loose_form(make().convert()));
  }
  return seeds;
}

void run_integer_model(const std::string& input) {
  const auto model = quant::IntegerModel::load(sealed(input), {.max_bytes = 128 * small_size});
  const quant::integer::Program& program = model.program();
  std::vector<Tensor> inputs;
  quant::CExportOptions options;
  for (const int index : program.inputs) {
    const quant::integer::Value& value = program.values[index];
    inputs.push_back(some_inputs(value.shape.slice(1, value.shape.size()), value.dtype));
    options.inputs.emplace_back(value.dtype == float32 ? quant::CInput::pixels
                                                       : quant::CInput::indices);
  }
  to_string(program);
  model.file_size();
  model.run(inputs);
  if (model.float_parts().empty()) quant::to_c(model, "model", options);
  quant::export_onnx(model, scratch().path("model.onnx"));
}

/// A run's model file, in float and as integers, for classes and for values.
Seeds saved_model_seeds() {
  Seeds seeds;
  const std::string table = scratch().write("t.csv", "a,b,y\n1,2,0\n3,5,1\n2,2,1\n0,4,0\n");
  const std::string path = scratch().path("seed"), layers = "conv:2,relu";
  for (const nn::SchemaOptions& fit :
       {nn::SchemaOptions{}, {nn::Task::regression}, {.scaling = nn::Scaling::pixels}}) {
    const nn::Dataset data = nn::load_dataset(table, {.label = {"y"}, .fit = fit});
    const auto model = command::make_model(layers, data.schema);
    const auto add_seed = [&] {
      command::describe_model_file(path, layers, data.schema);
      seeds.push_back(loosened(path));
    };
    nn::save(*model, path);
    add_seed();
    const Tensor x = data.schema.scale(data.train.x);
    quant::prepare(*model, x);
    model(x);
    quant::convert(*model).save(path);
    add_seed();
  }
  return seeds;
}

void run_saved_model(const std::string& input) {
  const command::SavedModel model(sealed(input));
  const nn::Schema& schema = model.schema;
  command::describe(schema);
  if (schema.file_shape.numel() > small_size) return;
  const Tensor outputs = model(schema.arrange({.x = some_inputs(schema.file_shape)}));
  if (schema.is_regression()) schema.unscale(outputs);
}

}  // namespace

std::vector<Target> model_targets() {
  return {{"layer_list", layer_list_seeds, run_layer_list},
          {"checkpoint", checkpoint_seeds, run_checkpoint, true},
          {"quantized_state", quantized_state_seeds, run_quantized_state, true},
          {"integer_model", integer_model_seeds, run_integer_model, true},
          {"saved_model", saved_model_seeds, run_saved_model, true}};
}

}  // namespace stepgrad::fuzz
