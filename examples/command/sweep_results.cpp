#include "command/sweep_results.hpp"

#include <cmath>
#include <filesystem>
#include <set>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/report/chart.hpp>

#include "command/json_file.hpp"
#include "command/run_folder.hpp"
#include "command/score.hpp"

namespace command {

using namespace stepgrad;

namespace {

/// The runs that differ only in their seeds.
struct Setting {
  std::string method, widths;
  std::vector<double> figures{}, kilobytes{}, seconds{};
};

double mean_of(const std::vector<double>& values) { return tensor(values).mean().item(); }

std::vector<Setting> by_setting(const std::vector<Json>& summaries, const std::string& figure) {
  std::vector<Setting> settings;
  for (const Json& summary : summaries) {
    const auto method = summary.at("method").get<std::string>();
    const Json& weights = summary.at("weight_bits");
    const std::string widths = fmt::format("W{}A{}", weights.is_null() ? "*" : dump_json(weights),
                                           summary.at("activation_bits").get<int>());
    auto setting = std::find_if(settings.begin(), settings.end(), [&](const Setting& s) {
      return s.method == method && s.widths == widths;
    });
    if (setting == settings.end()) setting = settings.insert(setting, {method, widths});
    setting->figures.push_back(summary.at(figure).get<double>());
    setting->kilobytes.push_back(summary.at("model_bytes").get<double>() / 1000);
    setting->seconds.push_back(summary.at("seconds").get<double>());
  }
  return settings;
}

void print_table(const std::vector<Setting>& settings, const std::string& figure) {
  constexpr const char* row = "{:<14} {:<7} {:>5} {:>9} {:>8} {:>9} {:>8}\n";
  fmt::print(row, "method", "widths", "seeds", figure, "spread", "kB", "seconds");
  for (const Setting& s : settings) {
    const std::string spread =
        s.figures.size() > 1 ? format_figure(figure, stddev(tensor(s.figures)).item()) : "";
    fmt::print(row, printable(s.method), s.widths, s.figures.size(),
               format_figure(figure, mean_of(s.figures)), spread,
               fmt::format("{:.1f}", mean_of(s.kilobytes)),
               fmt::format("{:.1f}", mean_of(s.seconds)));
  }
}

quant::Chart plot(std::vector<Setting> settings, const std::string& figure) {
  quant::Chart chart{.title = figure == "accuracy" ? "Accuracy against size" : "Error against size",
                     .x = {.label = "model file, kB", .log = true},
                     .y = {.label = figure == "accuracy" ? "accuracy, %" : figure}};
  std::stable_sort(settings.begin(), settings.end(), [](const Setting& a, const Setting& b) {
    return mean_of(a.kilobytes) < mean_of(b.kilobytes);
  });
  std::set<std::string> named{"W32A32"};  // The legend has "float".
  for (const Setting& setting : settings) {
    auto series = std::find_if(chart.series.begin(), chart.series.end(),
                               [&](const quant::Series& s) { return s.name == setting.method; });
    if (series == chart.series.end())
      series = chart.series.insert(series,
                                   {.name = setting.method, .mark = quant::Mark::line_and_points});
    series->x.push_back(mean_of(setting.kilobytes));
    series->y.push_back(mean_of(setting.figures));
    // The methods' points for one width lie close together, so only the first is named.
    series->labels.push_back(named.insert(setting.widths).second ? setting.widths : "");
  }
  return chart;
}

std::string csv_of_runs(const Words& runs, const std::vector<Json>& summaries,
                        const std::string& figure) {
  const Words keys{"method",
                   "weight_bits",
                   "activation_bits",
                   "seed",
                   figure,
                   "integer_" + figure,
                   "mismatched_outputs",
                   "model_bytes",
                   "packed_bytes",
                   "seconds"};
  std::string text = "run";
  for (const std::string& key : keys) text += "," + key;
  for (size_t i = 0; i < runs.size(); ++i) {
    text += "\n" + csv_cell(std::filesystem::path(runs[i]).filename().string());
    for (const std::string& key : keys) {
      const Json& value = summaries[i].at(key);
      text += ",";
      if (!value.is_null())
        text += csv_cell(value.is_string() ? value.get<std::string>() : dump_json(value));
    }
  }
  return text + "\n";
}

}  // namespace

void summarize_sweep(const std::string& folder, const Words& runs) {
  std::vector<Json> summaries;
  for (const std::string& run : runs) summaries.push_back(read_json(file_of(run, summary_file)));
  for (size_t i = 1; i < runs.size(); ++i) {
    STEPGRAD_CHECK(summaries[i].at("data_checksum") == summaries[0].at("data_checksum"), ValueError,
                   "'{}' and '{}' were trained on different data; add --overwrite to run all again",
                   runs[0], runs[i]);
  }
  const std::string figure = summaries.at(0).at("task") == "regression" ? "rmse" : "accuracy";
  const std::vector<Setting> settings = by_setting(summaries, figure);
  write_files_atomically({{folder + "/sweep.csv", csv_of_runs(runs, summaries, figure)},
                          {folder + "/sweep.svg", quant::to_svg(plot(settings, figure))}});
  print_table(settings, figure);
  fmt::print("\nwrote {0}/sweep.csv and {0}/sweep.svg\n", folder);
}

}  // namespace command
