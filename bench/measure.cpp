#include "measure.hpp"

#include <algorithm>
#include <fstream>

#include "stopwatch.hpp"
#include "zoo/workloads.hpp"

namespace bench {

using namespace stepgrad;

namespace {

constexpr double warm_up_share = 0.2;
constexpr size_t batch_count = 16;

Timing time_for(double seconds, FunctionRef<void()> body) {
  Stopwatch stopwatch;
  for (const Deadline deadline(seconds); !deadline.passed(stopwatch.runs());) stopwatch.time(body);
  return {stopwatch.median(), stopwatch.runs()};
}

/// The most memory that this process has had, by Linux's count; 0 on other systems.
int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return 1024 * kibibytes;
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

std::vector<nn::Batch> random_batches(const zoo::Workload& workload, int64_t size) {
  std::vector<nn::Batch> batches(batch_count);
  for (nn::Batch& batch : batches) batch = workload.random_batch(size);
  return batches;
}

class Training {
 public:
  explicit Training(const Options& options)
      : workload_(zoo::workload(options.workload)),
        batches_(
            random_batches(workload_, options.batch > 0 ? options.batch : workload_.batch_size)),
        model_(make_model(workload_, options.mode, batches_[0].x)),
        optimizer_(model_->parameters()) {}

  void step() {
    optimizer_.zero_grad();
    next_loss().backward();
    optimizer_.step();
  }

  Tensor next_loss() {
    const nn::Batch& batch = batches_[position_++ % batch_count];
    return workload_.loss(model_(batch.x), batch.y);
  }

 private:
  const zoo::Workload& workload_;
  std::vector<nn::Batch> batches_;
  nn::Child<nn::Module> model_;
  nn::Adam optimizer_;
  size_t position_ = 0;
};

}  // namespace

Timing time_calls(double seconds, FunctionRef<void()> body) {
  time_for(warm_up_share * seconds, body);
  return time_for(seconds, body);
}

Timing time_training(const Options& options) {
  Training training(options);
  return time_calls(options.seconds, [&] { training.step(); });
}

MemoryUse measure_memory(const Options& options) {
  Training training(options);
  MemoryUse use{};
  for (int step = 0; step < options.steps; ++step) {
    training.step();
    if (step == options.steps / 100) use.early_peak = peak_resident_bytes();
  }
  use.peak = peak_resident_bytes();
  const int64_t before = memory_stats().bytes_in_use;
  const Tensor loss = training.next_loss();
  use.kept = memory_stats().bytes_in_use - before;
  return use;
}

Timing time_inference(const Options& options) {
  const zoo::Workload& workload = zoo::workload(options.workload);
  const Tensor calibration = workload.random_batch(workload.batch_size).x;
  const nn::Child<nn::Module> model = make_model(workload, "w8a8", calibration);
  model(calibration);
  const quant::IntegerModel integer =
      quant::convert(*model, {.allow_float = workload.takes_tokens});
  const Tensor x = workload.random_batch(std::max(options.batch, 1)).x;
  return time_calls(options.seconds, [&] { integer(x).raw_data(); });
}

}  // namespace bench
