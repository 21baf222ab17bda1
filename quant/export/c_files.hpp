#pragma once

#include <stepgrad/core/io/atomic_file.hpp>

namespace stepgrad::quant {

/// Writes the files of a C export, all or none. They replace only an earlier export's: a name such
/// as model.h may well be the user's own.
void write_c_files(const std::vector<FileContents>& files);

}  // namespace stepgrad::quant
