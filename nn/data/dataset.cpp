#include <algorithm>
#include <cmath>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/ops/creation.hpp>
#include <stepgrad/core/ops/indexing.hpp>
#include <stepgrad/core/ops/random.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/data/dataset.hpp>
#include <stepgrad/nn/data/notes.hpp>

namespace stepgrad::nn {
namespace {

/// A folder's test set, or else all that there is.
Source test_source(const std::string& path) {
  const Sources sources = find_sources(path);
  return sources.test.inputs.empty() ? sources.train : sources.test;
}

Selection selection_for(const Schema& schema, const DatasetOptions& options) {
  return {.inputs = schema.columns,
          .labels = options.label.empty() ? schema.label_columns : options.label,
          .ignored = options.ignore,
          .task = schema.is_regression() ? Task::regression : Task::classification};
}

Examples read_labelled(Source source, const Selection& selection, const TableOptions& options) {
  if (data_format(source.inputs) == DataFormat::table) {
    STEPGRAD_CHECK(!selection.labels.empty(), ValueError,
                   "'{}': set the option label to the column to predict; it has {}", source.inputs,
                   in_quotes(read_table(source.inputs, options).columns()));
  } else if (source.labels.empty()) {
    STEPGRAD_CHECK(
        selection.labels.size() == 1 && data_format(selection.labels[0]) != DataFormat::table,
        ValueError,
        "found no labels for '{}'; give a folder that also has a file like y_train.npy, or set the "
        "option label to that file",
        source.inputs);
    source.labels = selection.labels[0];
  }
  return read_examples(source, selection, options);
}

struct Split {
  Tensor train, test;  ///< Row numbers.
};

/// Shuffles, groups by class if `classes` is defined, and holds out at even intervals.
Split hold_out(const Examples& examples, const Tensor& classes, const DatasetOptions& options) {
  const int64_t count = examples.size();
  STEPGRAD_CHECK(count > 1, FileError, "'{}' has one example, which is too few", examples.name);
  Generator generator(options.split_seed);
  std::vector<int64_t> order = randperm(count, generator).to_vector<int64_t>();
  if (classes.defined()) {
    const auto* label = classes.data<int64_t>();
    std::stable_sort(order.begin(), order.end(),
                     [&](auto a, auto b) { return label[a] < label[b]; });
  }
  const int64_t held =
      std::clamp<int64_t>(std::llround(options.holdout * static_cast<double>(count)), 1, count - 1);
  std::vector<int64_t> train, test;
  for (int64_t i = 0; i < count; ++i)
    ((i + 1) * held / count > i * held / count ? test : train).push_back(order[i]);
  std::sort(train.begin(), train.end());
  std::sort(test.begin(), test.end());
  return {tensor(train), tensor(test)};
}

Batch rows_of(const Batch& all, const Tensor& rows) {
  return {index_select(all.x, 0, rows), index_select(all.y, 0, rows)};
}

}  // namespace

Dataset load_dataset(const std::string& path, const DatasetOptions& options) {
  STEPGRAD_CHECK(options.holdout > 0 && options.holdout < 1, ValueError,
                 "got the holdout {}, expected a share between 0 and 1", options.holdout);
  Sources sources = find_sources(path);
  STEPGRAD_CHECK(!sources.train.inputs.empty(), FileError,
                 "'{}' has a test set but nothing to train on", path);
  if (!options.test.empty()) sources.test = test_source(options.test);

  Selection selection =
      options.schema
          ? selection_for(*options.schema, options)
          : Selection{.labels = options.label, .ignored = options.ignore, .task = options.fit.task};
  const Examples examples = read_labelled(sources.train, selection, options.table);
  std::optional<Examples> test;
  if (!options.validation && !sources.test.inputs.empty()) {
    selection.inputs = examples.columns;
    selection.labels = examples.label_columns;
    if (!examples.names.empty()) selection.task = Task::classification;
    test = read_labelled(sources.test, selection, options.table);
  }

  Dataset data{.schema = options.schema
                             ? *options.schema
                             : choose_schema(examples, test ? &*test : nullptr, options.fit),
               .held_out = !test};
  Schema& schema = data.schema;
  const bool one_class_each = !schema.is_regression() && !schema.label_per_token;
  const Tensor classes = one_class_each ? schema.targets(examples) : Tensor();
  if (one_class_each) data.notes = notes_on_labels(examples, classes, schema);
  if (!options.schema) {
    for (const std::string& note : notes_on_inputs(examples)) data.notes.push_back(note);
  }
  const Split split = test ? Split{arange(examples.size())} : hold_out(examples, classes, options);
  if (!options.schema) measure_scaling(schema, examples, split.train);

  const Batch all{schema.arrange(examples), one_class_each ? classes : schema.targets(examples)};
  data.train = test ? all : rows_of(all, split.train);
  data.test = test ? Batch{schema.arrange(*test), schema.targets(*test)} : rows_of(all, split.test);
  return data;
}

Batch load_labelled(const std::string& path, const Schema& schema, const DatasetOptions& options) {
  const Examples examples =
      read_labelled(test_source(path), selection_for(schema, options), options.table);
  return {schema.arrange(examples), schema.targets(examples)};
}

Tensor load_inputs(const std::string& path, const Schema& schema, const TableOptions& options) {
  const Source source{.inputs = test_source(path).inputs};
  return schema.arrange(read_examples(source, {.inputs = schema.columns}, options));
}

Tensor load_inputs(const Table& table, const Schema& schema) {
  return schema.arrange(read_examples(table, {.inputs = schema.columns}));
}

}  // namespace stepgrad::nn
