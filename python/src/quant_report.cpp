// The report, charts and graphs.
#include <nanobind/stl/tuple.h>

#include <stepgrad/quant.hpp>

#include "quant.hpp"

namespace stepgrad::python {
namespace {

using namespace quant;
using Numbers = std::vector<double>;
using Names = std::vector<std::string>;

void bind_history(nb::module_& module) {
  nb::class_<History, nn::Stateful>(module, "History",
                                    "Numbers over the course of training, for the report.")
      .def(nb::init<>())
      .def("add", &History::add, "metric"_a, "name"_a, "step"_a, "value"_a,
           "As in add('loss', 'train', step, 0.3). The curves of one metric share a chart.")
      .def(
          "add_scales",
          [](History& history, const Model& model, double step) {
            history.add_scales(*model, step);
          },
          "model"_a, "step"_a, "Adds the mean scale of each quantizer that has a grid.")
      .def(
          "curves",
          [](const History& history) {
            std::vector<std::tuple<std::string, std::string, Numbers, Numbers>> curves;
            for (const History::Curve& curve : history.curves())
              curves.emplace_back(curve.metric, curve.name, curve.steps, curve.values);
            return curves;
          },
          "The metric, the name, the steps and the values of each curve.");
}

void bind_statistics(nb::module_& module) {
  using Statistics = TensorStatistics;
  nb::class_<Statistics>(module, "TensorStatistics", "What one quantizer does to its tensor.")
      .def_ro("path", &Statistics::path)
      .def_ro("tensor", &Statistics::tensor)
      .def_ro("method", &Statistics::method)
      .def_ro("shape", &Statistics::shape)
      .def_ro("is_weight", &Statistics::is_weight)
      .def_ro("bits", &Statistics::bits)
      .def_ro("bytes", &Statistics::bytes)
      .def_ro("count", &Statistics::count, "The values seen.")
      .def_ro("snr_db", &Statistics::snr_db, "The signal-to-noise ratio, in decibels.")
      .def_ro("clipped", &Statistics::clipped, "The share of values beyond the grid.")
      .def_ro("levels_used", &Statistics::levels_used)
      .def_ro("levels", &Statistics::levels)
      .def("__repr__", [](const Statistics& tensor) {
        return fmt::format("TensorStatistics({}, snr_db={:.1f})", tensor.path, tensor.snr_db);
      });
  module.def("tensor_statistics", over_batches(tensor_statistics), "model"_a, "batches"_a,
             "Measures every quantizer of a prepared model, and changes nothing.");
}

void bind_charts(nb::module_& module) {
  nb::class_<Series>(module, "Series", "Points of a chart.")
      .def(
          "__init__",
          [](Series* self, std::string name, Numbers x, Numbers y, const std::string& mark,
             Names labels) {
            const auto chosen = choose<Mark>("mark", mark,
                                             {{"line", Mark::line},
                                              {"dashed_line", Mark::dashed_line},
                                              {"points", Mark::points},
                                              {"line_and_points", Mark::line_and_points},
                                              {"bars", Mark::bars}});
            new (self)
                Series{std::move(name), std::move(x), std::move(y), chosen, std::move(labels)};
          },
          "name"_a = "", "x"_a = nb::tuple(), "y"_a = nb::tuple(), "mark"_a = "line",
          "labels"_a = nb::tuple(),
          "`mark` is 'line', 'dashed_line', 'points', 'line_and_points' or 'bars'.");
  nb::class_<quant::Axis>(module, "Axis", "An axis of a chart. By default it covers the data.")
      .def(nb::init<std::string, bool, std::optional<double>, std::optional<double>, Names,
                    Numbers>(),
           "label"_a = "", "log"_a = false, "min"_a = nb::none(), "max"_a = nb::none(),
           "names"_a = nb::tuple(), "guides"_a = nb::tuple());
  nb::class_<Chart>(module, "Chart", "A plot as SVG, which a notebook shows inline.")
      .def(nb::init<std::string, quant::Axis, quant::Axis, std::vector<Series>, int, int>(),
           "title"_a, "x"_a, "y"_a, "series"_a, "width"_a = 640, "height"_a = 360)
      .def("to_svg", to_svg, "One <svg> element.")
      .def("_repr_svg_", to_svg)
      .def(
          "save", [](const Chart& chart, const Path& path) { save_svg(chart, path); }, "path"_a,
          "Writes an SVG file.");
}

}  // namespace

void bind_report(nb::module_ module, nb::module_ parts) {
  bind_history(module);
  bind_statistics(module);
  bind_charts(module);
  parts
      .def("report_html",
           over_batches(+[](nn::Module& model, const Batches& batches, const std::string& title,
                            const nn::Named<std::string>& facts,
                            const std::optional<History>& history, const std::string& step_label) {
             return report_html(model, batches,
                                {title, facts, history ? &*history : nullptr, step_label});
           }))
      .def("write_text",
           [](const Path& path, const std::string& text) { write_file_atomically(path, text); });
  module
      .def("model_to_dot", working(model_to_dot), "model"_a, "example"_a,
           "The ops that a model runs on an example, in Graphviz's language.")
      .def(
          "autograd_to_dot",
          [](const Tensor& x, const std::optional<Model>& model) {
            return model ? autograd_to_dot(x, **model) : autograd_to_dot(x);
          },
          "x"_a, "model"_a = nb::none(),
          "The nodes that x.backward() would visit, in Graphviz's language.");
}

}  // namespace stepgrad::python
