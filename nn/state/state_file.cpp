#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn/state/state_file.hpp>

namespace stepgrad::nn {

void save_state_file(const std::string& path, const FileFormat& format, Archive::Visit list_parts) {
  // Loaders in the PyTorch world look for this entry.
  save_safetensors(path, {Archive::save(list_parts), {{"format", "pt"}}, format});
}

IncompatibleKeys load_state_file(const std::string& path, const FileFormat& format,
                                 Archive::Visit list_parts, bool strict) {
  const TensorFile file = load_safetensors(path, format);
  try {
    return Archive::load(file.tensors, list_parts, strict);
  } catch (Error& error) {
    error.locate(fmt::format("cannot load '{}'", path));
    throw;
  }
}

}  // namespace stepgrad::nn
