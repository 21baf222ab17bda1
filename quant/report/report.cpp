#include <algorithm>
#include <array>
#include <cmath>
#include <stepgrad/core/io/atomic_file.hpp>
#include <stepgrad/core/ops/random.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/calibration/scopes.hpp>
#include <stepgrad/quant/precision/size.hpp>
#include <stepgrad/quant/prepare/preparation.hpp>
#include <stepgrad/quant/report/figures.hpp>
#include <stepgrad/quant/report/report.hpp>
#include <stepgrad/quant/report/text.hpp>

namespace stepgrad::quant {
namespace {

using text::as_markup;

constexpr const char* style_sheet = R"(
body { font: 15px/1.45 Helvetica, Arial, sans-serif; color: #222; background: #f5f6f8;
       max-width: 1120px; margin: 0 auto; padding: 8px 20px 40px; overflow-wrap: anywhere }
h1 { font-size: 26px; margin: 18px 0 14px }
h2 { font-size: 19px; margin: 26px 0 4px }
h3 { font-size: 15px; margin: 0 }
p { color: #555; margin: 0 0 10px }
a { color: #0072b2; text-decoration: none }
.row { display: flex; flex-wrap: wrap; gap: 12px; margin-top: 8px }
.card { background: #fff; border: 1px solid #dde0e5; border-radius: 8px; padding: 10px;
        box-sizing: border-box; max-width: 100% }
.card > svg { max-width: 100%; height: auto; vertical-align: top }
.fact { padding: 8px 16px; flex: auto; color: #555; font-size: 13px }
.fact b { display: block; font-size: 21px; color: #222 }
.tensor { width: 554px }
.tensor p { font-size: 13px; margin: 0 }
.tensor:target { border-color: #0072b2 }
.scrolls { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-size: 14px }
th, td { padding: 4px 10px; text-align: right; white-space: nowrap }
th { color: #555; border-bottom: 1px solid #bbb }
th:nth-child(-n+3), td:nth-child(-n+3) { text-align: left }
tr:nth-child(odd) td { background: #f7f8fa }
mark { background: #fde0c5; border-radius: 4px; padding: 1px 5px }
td mark { margin-right: -5px }
)";

std::string count_text(int64_t count) {
  std::string digits = std::to_string(count);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

std::string size_text(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (bytes < 1000) return fmt::format("{} B", bytes);
  return size < 1e6 ? fmt::format("{:.1f} kB", size / 1e3) : fmt::format("{:.2f} MB", size / 1e6);
}

std::string shape_text(const TensorStatistics& tensor) {
  const std::string shape = to_string(tensor.shape);
  return tensor.is_weight ? shape : "[batch" + shape.substr(shape.find_first_of(",]"));
}

std::string card(const Chart& chart) { return "<div class=card>" + to_svg(chart) + "</div>\n"; }

std::string section(const char* heading, const char* explanation, const std::string& content) {
  if (content.empty()) return "";
  return fmt::format("<h2>{}</h2>\n<p>{}</p>\n{}", heading, explanation, content);
}

std::string row(const std::string& cards) {
  return cards.empty() ? "" : "<div class=row>\n" + cards + "</div>\n";
}

/// The user's facts, then the size of the parameters with and without quantization.
std::string facts_row(nn::Module& model, const std::vector<TensorStatistics>& tensors,
                      nn::Named<std::string> facts) {
  int64_t parameters = 0, weights = 0;
  double weight_bits = 0;
  for (const Tensor& parameter : model.parameters()) parameters += parameter.numel();
  for (const auto& [path, quantizer] : named_quantizers(model)) {
    for (const Tensor& own : quantizer->parameters()) parameters -= own.numel();
  }
  for (const TensorStatistics& tensor : tensors) {
    if (!tensor.is_weight) continue;
    weights += tensor.count;
    weight_bits += tensor.bits * static_cast<double>(tensor.count);
  }
  facts.emplace_back("Parameters", count_text(parameters));
  if (weights > 0) {
    facts.emplace_back("Bits per quantized weight",
                       fmt::format("{:.3g}", weight_bits / static_cast<double>(weights)));
    facts.emplace_back("Parameters, quantized", size_text(model_bytes(model)));
  }
  facts.emplace_back("Parameters, in float32", size_text(4 * parameters));
  std::string cards;
  for (const auto& [name, value] : facts) {
    cards += fmt::format("<div class='card fact'>{}<b>{}</b></div>\n", as_markup(name),
                         as_markup(value));
  }
  return row(cards);
}

std::string damage_finding(nn::Module& model, const Batches& batches, const Damage& damage) {
  if (!damage) return "";
  Cleanup cleanup;  // A loader's transform may draw random numbers.
  cleanup.add([generator = default_generator()] { default_generator() = generator; });
  std::vector<Sensitivity> ranking;
  try {
    ranking = sensitivity(model, batches, {.damage = damage, .leave_one_out = true});
  } catch (
      const ValueError& error) {  // As for an output with infinities. The rest is still of use.
    return fmt::format("<p>Not measured: {}</p>\n", as_markup(error.what()));
  }
  if (ranking.empty() || ranking[0].damage <= 0) return "<p>None changes the output.</p>\n";
  return fmt::format("<p><b>{}</b> hurts most.</p>\n",
                     as_markup(short_name(ranking[0].quantized.path))) +
         row(card(damage_chart(ranking, damage)));
}

/// The cells from "SNR" to "Levels used".
std::array<std::string, 3> measurements(const TensorStatistics& tensor) {
  if (tensor.count == 0) return {"not run", "n/a", "n/a"};
  const auto marked = [](bool suspect, const std::string& cell) {
    return suspect ? "<mark>" + cell + "</mark>" : cell;
  };
  const double clipped = tensor.clipped.value_or(0);
  const int64_t used = tensor.levels_used.value_or(0);
  return {tensor.snr_db == HUGE_VAL ? "exact" : fmt::format("{:.1f} dB", tensor.snr_db),
          tensor.clipped ? marked(clipped > 0.05, fmt::format("{:.2f}%", 100 * clipped)) : "n/a",
          tensor.levels_used ? marked(2 * used <= std::min(tensor.levels, tensor.count),
                                      fmt::format("{} of {}", used, tensor.levels))
                             : "n/a"};
}

std::string table(const std::vector<TensorStatistics>& tensors) {
  std::string rows;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorStatistics& tensor = tensors[i];
    const auto [snr, clipped, levels] = measurements(tensor);
    rows += fmt::format(
        "<tr><td><a href=#tensor-{}>{}</a><td>{}<td>{}<td>{:.3g}<td>{}<td>{}<td>{}<td>{}\n", i,
        as_markup(short_name(tensor.path)), shape_text(tensor), as_markup(tensor.method),
        tensor.bits, snr, clipped, levels, size_text(tensor.bytes));
  }
  return "<div class='card scrolls'><table>\n<tr><th>Tensor<th>Shape<th>Method<th>Bits<th>SNR"
         "<th>Clipped<th>Levels used<th>Size\n" +
         rows + "</table></div>\n";
}

std::string tensor_cards(const std::vector<TensorStatistics>& tensors, bool weights,
                         const std::vector<History::Curve>& curves, const std::string& step_label) {
  std::string cards;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorStatistics& tensor = tensors[i];
    if (tensor.is_weight != weights) continue;
    const auto scales = std::find_if(curves.begin(), curves.end(), [&](const History::Curve& c) {
      return c.metric == History::scale_metric && c.name == tensor.path;
    });
    const auto [snr, clipped, levels] = measurements(tensor);
    cards += fmt::format(
        "<div class='card tensor' id=tensor-{}><h3>{}</h3>\n"
        "<p>{:.3g}-bit &middot; SNR {} &middot; clipped {} &middot; levels used {} &middot; "
        "{}</p>\n",
        i, as_markup(short_name(tensor.path)), tensor.bits, snr, clipped, levels,
        size_text(tensor.bytes));
    if (tensor.count > 0)
      cards += to_svg(histogram_chart(tensor, scales == curves.end() ? 530 : 325));
    if (scales != curves.end()) cards += to_svg(scale_chart(*scales, step_label));
    cards += "</div>\n";
  }
  return row(cards);
}

}  // namespace

std::string report_html(nn::Module& model, const Batches& batches, const ReportOptions& options) {
  Preparation::of(model, "report");
  const std::vector<TensorStatistics> tensors = tensor_statistics(model, batches);
  const std::vector<History::Curve> curves =
      options.history != nullptr ? options.history->curves() : std::vector<History::Curve>();
  std::string training;
  for (const Chart& chart : training_charts(curves, options.step_label)) training += card(chart);

  std::string page = fmt::format(
      "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
      "<meta name=viewport content='width=device-width, initial-scale=1'>\n"
      "<title>{0}</title>\n<style>{1}</style>\n<h1>{0}</h1>\n",
      as_markup(options.title), style_sheet);
  page += facts_row(model, tensors, options.facts);
  page += section("Training", "", row(training));
  page += section("What each quantizer costs",
                  "How far the output moves when that quantizer alone is switched off.",
                  damage_finding(model, batches, options.damage));
  page +=
      section("Quantized tensors",
              "SNR is the power of a tensor over that of its quantization error; a bit is worth "
              "about 6 dB. Marked: more than 5% clipped, or half the levels or more unused. An "
              "activation's size is for one example.",
              table(tensors));
  page += section("Weights",
                  "Values before quantization, with a line at each level and clipped values in "
                  "orange; the outermost bars hold all that lies further out. Where channels or "
                  "groups have their own scales, each value is divided by "
                  "its own, so that all share one grid.",
                  tensor_cards(tensors, true, curves, options.step_label));
  page += section("Activations", "As each quantizer receives them, in evaluation mode.",
                  tensor_cards(tensors, false, curves, options.step_label));
  return page + "</html>\n";
}

void write_report(nn::Module& model, const Batches& batches, const std::string& path,
                  const ReportOptions& options) {
  write_file_atomically(path, report_html(model, batches, options));
}

}  // namespace stepgrad::quant
