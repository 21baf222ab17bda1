#include <filesystem>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/quant/export/c_files.hpp>

#include "command/c_scaling.hpp"
#include "command/verbs.hpp"

namespace command {

using namespace stepgrad;
namespace fs = std::filesystem;

namespace {

/// Returns the files' paths.
Words write_c(const quant::IntegerModel& model, const nn::Schema& schema, const fs::path& stem) {
  STEPGRAD_CHECK(model.float_parts().empty(), ValueError,
                 "C needs integers throughout, but {} parts of this model run in float, first {}; "
                 "see stepgrad inspect, and choose other layers, widths or another --method",
                 model.float_parts().size(), model.float_parts()[0]);
  std::string name = stem.filename();
  for (char& c : name) c = std::isalnum(static_cast<unsigned char>(c)) != 0 ? c : '_';
  if (std::isalpha(name[0]) == 0) name = "model_" + name;
  const quant::CExportOptions options{.inputs = {c_input(schema)}, .prefix = name};
  // First, as it refuses what the scaling cannot handle either.
  const quant::CFiles code = quant::to_c(model, stem.filename(), options);
  const std::string scaling = c_scaling_header(model, schema, name);
  std::vector<FileContents> files{{stem.string() + ".c", code.source},
                                  {stem.string() + ".h", code.header}};
  if (!scaling.empty()) files.push_back({stem.string() + "_scaling.h", scaling});
  Words paths;
  for (const FileContents& file : files) paths.push_back(file.path);
  quant::write_c_files(files);
  return paths;
}

void write_dot(const SavedModel& model, const std::string& path) {
  Shape shape = model.schema.shape;
  shape.insert(0, 2);
  const DType dtype = model.schema.scaling == nn::Scaling::tokens ? int64 : float32;
  const auto layers = model.untrained();
  write_file_atomically(path, quant::model_to_dot(*layers, zeros(shape, dtype)));
}

}  // namespace

void export_model(const Invocation& invocation) {
  std::string run, format, out;
  const Words formats{"c", "onnx", "dot"};
  const Flags flags("Options", {run_argument(run),
                                {.name = "format",
                                 .value = &format,
                                 .help = "By default that of --out, or else c",
                                 .choices = formats},
                                {.name = "out",
                                 .value = &out,
                                 .help = "A file or a folder. By default, beside the model",
                                 .is_path = true}});
  assign(invocation.parse(flags), flags);
  const SavedModel model(run);

  if (out.ends_with('/')) fs::create_directories(out);
  fs::path stem = out.empty()             ? fs::path(model.path).replace_extension()
                  : fs::is_directory(out) ? fs::path(out) / "model"
                                          : fs::path(out);
  std::string extension = stem.extension().string().erase(0, 1);
  if (extension == "h") extension = "c";
  if (std::count(formats.begin(), formats.end(), extension) > 0) {
    STEPGRAD_CHECK(format.empty() || format == extension, ValueError,
                   "--format is {}, but --out ends in .{}", format, extension);
    format = extension;
    stem.replace_extension();
  }
  STEPGRAD_CHECK(!format.empty() || extension.empty() || out.empty(), ValueError,
                 "--out ends in .{}, expected .c, .onnx or .dot, or a --format", extension);
  if (format.empty()) format = "c";

  Words paths{stem.string() + "." + format};
  if (format == "dot") {
    write_dot(model, paths[0]);
  } else {
    STEPGRAD_CHECK(model.integer, ValueError,
                   "'{}' is not an integer model; make one with stepgrad quantize", model.path);
    if (format == "c") paths = write_c(*model.integer, model.schema, stem);
    if (format == "onnx") quant::export_onnx(*model.integer, paths[0]);
  }
  for (const std::string& path : paths) fmt::print("{}\n", printable(path));
}

}  // namespace command
