#pragma once

#include "command/trainer.hpp"

namespace command {

/// Writes the weights, the model, the report and the summary. The model is measured from its file.
void write_results(Experiment& experiment, const Trainer& trainer, const RunFolder& folder);

/// The main figures of a finished run, each with a title.
stepgrad::nn::Named<std::string> read_results(const std::string& summary_path);

/// A line with a title, as in "model     cnn".
void print_fact(const std::string& title, const std::string& text);

}  // namespace command
