#pragma once

// The charts of the report.

#include <stepgrad/quant/precision/sensitivity.hpp>
#include <stepgrad/quant/report/chart.hpp>
#include <stepgrad/quant/report/history.hpp>
#include <stepgrad/quant/report/statistics.hpp>

namespace stepgrad::quant {

/// A quantizer's path without the ending that all have: "0.weight", "2.relu".
std::string short_name(const std::string& quantizer_path);

/// One for each metric but the scales.
std::vector<Chart> training_charts(const std::vector<History::Curve>& curves,
                                   const std::string& step_label);
/// The first few of a ranking, whose first does some damage.
Chart damage_chart(const std::vector<Sensitivity>& ranking, const Damage& damage);
Chart scale_chart(const History::Curve& scales, const std::string& step_label);
Chart histogram_chart(const TensorStatistics& tensor, int width);

}  // namespace stepgrad::quant
