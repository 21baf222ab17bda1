#include <algorithm>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/prepare/preparation.hpp>

namespace stepgrad::quant {

std::string summary(const nn::Module& model) {
  using Row = std::array<std::string, 5>;
  std::vector<Row> rows{{"quantizer", "shape", "bits", "method", "grid"}};
  const Preparation& preparation = Preparation::of(model, "summary");
  for (const Quantized& entry : preparation.tensors) {
    const Quantizer& quantizer = *entry.quantizer;
    std::string shape = to_string(entry.target.shape);
    if (!entry.target.channel_axis) shape = "[batch" + shape.substr(shape.find_first_of(",]"));
    rows.push_back({entry.path, shape, fmt::format("{:.3g}", quantizer.bits()),
                    quantizer.fake_quant_enabled() ? quantizer.method() : "off",
                    quantizer.extra_repr()});
  }
  std::array<size_t, 4> widths{};
  for (const Row& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const Row& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) table += fmt::format("{:{}}  ", row[i], widths[i]);
    table += row.back() + "\n";
  }
  for (const std::string& product : preparation.float_products)
    table += fmt::format(
        "float weight in {}: it is no registered parameter, or is computed from one not named "
        "\"...weight\"\n",
        product);
  return table;
}

}  // namespace stepgrad::quant
