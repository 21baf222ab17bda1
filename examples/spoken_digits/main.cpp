// Spoken digits, from WAV files to C. See docs/spoken-digits.md.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <climits>
#include <filesystem>
#include <stepgrad/core/io/atomic_file.hpp>
#include <stepgrad/quant.hpp>

#include "spoken_digits/options.hpp"
#include "spoken_digits/recognizer.hpp"
#include "spoken_digits/recordings.hpp"

using namespace stepgrad;
using namespace spoken_digits;

namespace {

double percent_right(const Tensor& scores, const Tensor& digits) {
  return 100 * mean((argmax(scores, 1) == digits).to(float64)).item();
}

Tensor shifted(const Tensor& clips) {
  return nn::random_time_shift(clips, {.min_shift = -0.1, .max_shift = 0.1});
}

quant::History train(nn::Module& model, const nn::Batch& data, int64_t epochs) {
  nn::DataLoader loader(data.x, data.y, {.batch_size = 32, .shuffle = true, .transform = shifted});
  nn::AdamW optimizer(model.parameters(), {.lr = 3e-3});
  nn::CosineAnnealingLR schedule(optimizer, epochs * loader.size());
  quant::History history;
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    double mean_loss = 0, accuracy = 0;
    for (const auto& [x, y] : loader) {
      optimizer.zero_grad();
      const Tensor scores = model(x);
      const Tensor loss = nn::cross_entropy(scores, y, {.label_smoothing = 0.1});
      loss.backward();
      optimizer.step();
      schedule.step();
      const double share = static_cast<double>(y.numel()) / static_cast<double>(data.y.numel());
      mean_loss += share * loss.item();
      accuracy += share * percent_right(scores, y);
    }
    history.add("Loss", "train", epoch, mean_loss);
    history.add("Accuracy, %", "train", epoch, accuracy);
    history.add_scales(model, epoch);
    fmt::print("epoch {}/{}  loss {:.4f}  {:.2f}% right\n", epoch, epochs, mean_loss, accuracy);
    std::fflush(stdout);
  }
  return history;
}

/// What check.c reads: each recording as it was in its file, with the integers that it must give.
std::string trials(const quant::IntegerModel& integer, const std::vector<Recording>& recordings) {
  const quant::integer::Program& program = integer.program();
  const int sums = program.producer(program.output)->inputs[0];  // Before they become floats.
  std::string text;
  for (const Recording& recording : recordings) {
    const Tensor scores = integer.capture({to_clips({recording}).x})[sums];
    text +=
        fmt::format("{} {} {} {}\n", recording.digit, fmt::join(scores.to_vector<int32_t>(), " "),
                    recording.samples.size(), fmt::join(recording.samples, " "));
  }
  return text;
}

void run(const Options& options) {
  const int first_held_out = options.validation ? 5 : 0;
  const std::vector<Recording> recordings =
      read_takes(options.data, first_held_out, first_held_out + 4);
  const nn::Batch held_out = to_clips(recordings);
  const nn::Batch train_set = to_clips(read_takes(options.data, first_held_out + 5, INT_MAX));
  const std::filesystem::path out = options.out;
  std::filesystem::create_directories(out);

  manual_seed(options.seed);
  Recognizer model;
  quant::prepare(model, train_set.x.slice(0, {.stop = 32}),
                 {.weight_bits = 4, .activation_bits = 8});
  fmt::print("{}\n", quant::summary(model));
  const quant::History history = train(model, train_set, options.epochs);

  const NoGrad no_grad;
  const quant::IntegerModel integer = quant::convert(model);
  const Tensor scores = integer(held_out.x);
  if (!equal(scores, model.eval()(held_out.x)))
    throw Error("the converted model differs from the evaluated one");
  const std::string accuracy = fmt::format("{:.2f}%", percent_right(scores, held_out.y));
  const std::string split = options.validation ? "validation" : "test";
  fmt::print("\naccuracy  {} of {} {} recordings, in integers\n", accuracy, recordings.size(),
             split);

  integer.save(out / "digits.safetensors");
  quant::export_c(integer, out / "digits", {.inputs = {quant::CInput::pcm}});
  write_file_atomically((out / "trials.txt").string(), trials(integer, recordings));
  quant::write_report(model, held_out.x, out / "report.html",
                      {.title = "Spoken digits at W4A8",
                       .facts = {{"Accuracy, " + split + " set", accuracy}},
                       .history = &history,
                       .step_label = "epoch"});
  fmt::print("wrote     digits.c, digits.h, digits.safetensors, trials.txt and report.html in {}\n",
             options.out);
}

}  // namespace

int main(int argc, char** argv) try {
  run(parse_options(argc, argv));
} catch (const std::exception& error) {
  std::fprintf(stderr, "stepgrad-spoken-digits: %s\n", error.what());
  return 1;
}
