#include <map>
#include <set>

#include "support/random_model.hpp"
#include "support/scratch.hpp"
#include "support/testing.hpp"
#include "support/trials.hpp"

using namespace stepgrad;
using namespace stepgrad::testing;

namespace {

constexpr uint64_t model_count = 300;

/// Runs a float64 copy of the model, without its quantizers. Wherever the original has one, it
/// checks the integer result against its own, and goes on from the integer result.
void simulate(nn::Sequential& model, const Tensor& x, double output_step) {
  nn::Sequential twin = nn::clone(model);
  quant::enable_fake_quant(twin, false);
  twin.to(float64);
  std::map<std::string, Tensor> results;
  size_t checked = 0;
  for (const quant::Quantized& entry : quant::quantized_tensors(model)) {
    entry.quantizer->register_forward_hook(
        [&](nn::Call& call) { results[entry.path] = call.output; });
    twin.get_submodule(entry.path).register_forward_hook([&](nn::Call& call) {
      const Unobserved unobserved;
      const quant::Grid grid = quant::as_used(entry.quantizer->grid());
      Shape channels = Shape::filled(call.output.dim(), 1);
      channels[grid.granularity.axis.value_or(0)] = grid.scale.numel();
      const Tensor step = grid.scale.to(float64).reshape(channels);
      // A code times its scale is not exact in float32, and batch norms can magnify that.
      call.output = round(results.at(entry.path) / step) * step;
      ++checked;
      if (entry.weight.master().defined()) return;
      INFO(entry.path);
      const double zero = grid.zero_point.item();
      // Rounding costs half a step, which leaves the integer arithmetic a twentieth.
      check_close(call.output / step,
                  clamp(call.inputs[0] / step, grid.range.min - zero, grid.range.max - zero), 0,
                  0.5 * grid.range.stride + 0.05);
    });
  }
  const NoGrad no_grad;
  const Tensor actual = model(x).to(float64);
  const Unfused unfused;
  const Tensor expected = twin(x.dtype() == float32 ? x.to(float64) : x);
  CHECK(checked == quant::quantized_tensors(model).size());
  check_close(actual, expected, 0, std::max(output_step, 1e-5 * (1 + max(abs(expected)).item())));
}

}  // namespace

TEST_CASE("evaluation, the integer model and its file agree on random models") {
  const Scratch scratch;
  std::set<std::string> kinds;
  std::set<int> widths;
  uint64_t responsive = 0;
  for (uint64_t seed = 0; seed < model_count; ++seed) {
    RandomModel random = random_model(seed);
    const quant::IntegerModel integer = quant::convert(random.model);
    INFO("seed " << seed << "\n" << integer);
    integer.save(scratch.path("model"));
    const Tensor x = random.inputs(53, seed);
    const Tensor expected = random.model(x).detach();
    responsive += max(abs(expected - expected[0])).item() > 0 ? 1 : 0;

    on_every_isa([&] {
      const NoGrad no_grad;
      const auto loaded = quant::IntegerModel::load(scratch.path("model"));
      const auto converted = quant::convert(random.model);
      for (const int64_t batch : {1, 4}) {
        const Tensor some = x.narrow(0, 7, batch);
        for (const Tensor& y : {random.model(some), converted(some), loaded(some)})
          check_equal(y, expected.narrow(0, 7, batch));
      }
      check_equal(loaded(x), expected);
    });
    for (const int threads : {1, 3}) {
      with_threads(threads, [&] {
        check_equal(integer(x), expected);
        check_equal(random.model(x), expected);
      });
    }
    for (const auto& layer : integer.program().layers) {
      kinds.insert(layer.kind());
      if (layer.weight() != nullptr) widths.insert(quant::integer::bits_for(*layer.weight()));
    }
  }
  // Equal outputs show little if they are constants, or if a kind of layer never came up.
  CHECK(responsive > model_count * 9 / 10);
  CHECK(kinds.size() == std::variant_size_v<quant::integer::Operation> - 2);  // No float parts.
  CHECK(widths == std::set{1, 2, 3, 4, 5, 6, 7, 8});
}

TEST_CASE("each integer layer is within a step of a float64 simulation") {
  for (uint64_t seed = 0; seed < model_count; ++seed) {
    RandomModel random = random_model(seed);
    const quant::IntegerModel integer = quant::convert(random.model);
    INFO("seed " << seed << "\n" << integer);
    const auto& program = integer.program();
    simulate(random.model, random.inputs(4, seed),
             program.values[program.layers.back().inputs[0]].scale);
  }
}

TEST_CASE("float parts anywhere in a model match evaluation") {
  const Scratch scratch;
  for (uint64_t seed = 0; seed < model_count; ++seed) {
    RandomModel random = random_model(seed);
    const auto& entries = quant::quantized_tensors(random.model);
    for (int64_t count = pick(1, 4); count > 0; --count)
      entries[pick(0, std::ssize(entries) - 1)].quantizer->enable_fake_quant(false);
    INFO("seed " << seed);
    quant::convert(random.model, {.allow_float = true}).save(scratch.path("model"));
    const auto integer = quant::IntegerModel::load(scratch.path("model"));
    INFO(integer);
    for (const int64_t batch : {1, 5}) {
      const Tensor x = random.inputs(batch, seed);
      check_equal(integer(x), random.model(x));
    }
  }
}

TEST_CASE("hooks that only read change no bit of evaluation or conversion") {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    INFO("seed " << seed);
    RandomModel random = random_model(seed);
    const Tensor x = random.inputs(3);
    const Tensor expected = random.model(x);
    double seen = 0;
    for (const auto& [path, module] : random.model.named_modules())
      module->register_forward_hook([&](nn::Call& call) { seen += sum(abs(call.output)).item(); });
    check_equal(random.model(x), expected);
    check_equal(quant::convert(random.model)(x), expected);
    CHECK(seen > 0);
  }
}

TEST_CASE("an empty batch gives an empty result") {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    INFO("seed " << seed);
    RandomModel random = random_model(seed);
    const Tensor none = random.model(random.inputs(1)).narrow(0, 0, 0);
    check_equal(quant::convert(random.model)(random.inputs(0)), none);
    check_equal(random.model(random.inputs(0)), none);
  }
}
