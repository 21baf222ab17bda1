#pragma once

#include <stepgrad/quant/precision/sensitivity.hpp>
#include <stepgrad/quant/report/history.hpp>

namespace stepgrad::quant {

struct ReportOptions {
  std::string title = "Quantization report";
  /// Figures of your own for the top of the page: `{{"Test accuracy", "92.3%"}}`.
  nn::Named<std::string> facts{};
  const History* history = nullptr;  ///< Gives the training curves, and the scales over time.
  std::string step_label = "step";   ///< What the history's steps count.
  /// Ranks the quantizers, by a run of the model for each. `nullptr` leaves that out.
  Damage damage = squared_error;
};

/// A page about a prepared model, in one HTML file that needs no other and runs no script.
/// Activations are measured on `batches`; a few hundred examples are enough. It changes no state.
std::string report_html(nn::Module& model, const Batches& batches,
                        const ReportOptions& options = {});
void write_report(nn::Module& model, const Batches& batches, const std::string& path,
                  const ReportOptions& options = {});

}  // namespace stepgrad::quant
