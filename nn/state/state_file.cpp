#include <stepgrad/core/io/safetensors.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/state/state_file.hpp>

namespace stepgrad::nn {
namespace {

constexpr const char *kind_key = "stepgrad.kind", *version_key = "stepgrad.version", *version = "1";

const char* name_of(StateKind kind) {
  return kind == StateKind::model ? "state_dict" : "checkpoint";
}

}  // namespace

void save_state_file(const std::string& path, StateKind kind, Archive::Visit list_parts) {
  // Loaders in the PyTorch world look for "format".
  const Metadata metadata{{"format", "pt"}, {kind_key, name_of(kind)}, {version_key, version}};
  save_safetensors(path, {Archive::save(list_parts), metadata}, {.checksum = true});
}

IncompatibleKeys load_state_file(const std::string& path, StateKind kind, Archive::Visit list_parts,
                                 bool strict) {
  TensorFile file = load_safetensors(path, {.require_checksum = kind == StateKind::checkpoint});
  const std::string& found =
      file.metadata.emplace(kind_key, name_of(StateKind::model)).first->second;
  STEPGRAD_CHECK(
      found == name_of(kind), FileError,
      "cannot load '{}': its kind is {:.40}, expected a {}; nn::load reads what nn::save "
      "wrote, and nn::Checkpoint reads checkpoints",
      path, found, name_of(kind));
  const std::string& found_version = file.metadata.emplace(version_key, version).first->second;
  STEPGRAD_CHECK(found_version == version, FileError,
                 "cannot load '{}': it has format version {:.40}, and this stepgrad reads version "
                 "{}; use the release that wrote it",
                 path, found_version, version);
  try {
    return Archive::load(file.tensors, list_parts, strict);
  } catch (Error& error) {
    error.locate(fmt::format("cannot load '{}'", path));
    throw;
  }
}

}  // namespace stepgrad::nn
