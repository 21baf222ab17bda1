#include "measure.hpp"

#include <algorithm>
#include <chrono>

#include "zoo/workloads.hpp"

namespace bench {

using namespace stepgrad;

namespace {

constexpr size_t least_runs = 3;
constexpr double warm_up_share = 0.2;
constexpr size_t batch_count = 16;

std::vector<double> durations_of(double seconds, FunctionRef<void()> body) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> durations;
  for (double total = 0; total < seconds || durations.size() < least_runs;) {
    const Clock::time_point start = Clock::now();
    body();
    durations.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    total += durations.back();
  }
  return durations;
}

nn::Child<nn::Module> make_model(const zoo::Workload& workload, const std::string& mode,
                                 const Tensor& example) {
  nn::Child<nn::Module> model = workload.make_model();
  if (mode == "float") return model;
  const int bits = mode == "w8a8" ? 8 : 4;
  const quant::QuantizerFactory recipe = mode == "w8a8" ? quant::observed : quant::learned;
  quant::prepare(*model, example,
                 {.weight_bits = bits,
                  .activation_bits = bits,
                  .weight_quantizer = recipe,
                  .activation_quantizer = recipe,
                  .overrides = workload.overrides});
  return model;
}

}  // namespace

Timing time_calls(double seconds, FunctionRef<void()> body) {
  durations_of(warm_up_share * seconds, body);
  std::vector<double> durations = durations_of(seconds, body);
  std::sort(durations.begin(), durations.end());
  return {durations[durations.size() / 2], durations.size()};
}

Timing time_training(const Options& options) {
  const zoo::Workload& workload = zoo::workload(options.workload);
  std::vector<nn::Batch> batches(batch_count);
  for (nn::Batch& batch : batches) batch = workload.random_batch(workload.batch_size);
  const nn::Child<nn::Module> model = make_model(workload, options.mode, batches[0].x);
  nn::Adam optimizer(model->parameters());

  size_t step = 0;
  return time_calls(options.seconds, [&] {
    const nn::Batch& batch = batches[step++ % batch_count];
    optimizer.zero_grad();
    workload.loss(model(batch.x), batch.y).backward();
    optimizer.step();
  });
}

Timing time_inference(const Options& options) {
  const zoo::Workload& workload = zoo::workload(options.workload);
  const Tensor calibration = workload.random_batch(workload.batch_size).x;
  const nn::Child<nn::Module> model = make_model(workload, "w8a8", calibration);
  model(calibration);
  const quant::IntegerModel integer =
      quant::convert(*model, {.allow_float = workload.takes_tokens});
  const Tensor x = workload.random_batch(options.batch).x;
  return time_calls(options.seconds, [&] { integer(x).raw_data(); });
}

}  // namespace bench
