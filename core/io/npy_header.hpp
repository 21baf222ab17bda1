#pragma once

#include <stepgrad/core/io/input_file.hpp>
#include <stepgrad/core/tensor/shape.hpp>

namespace stepgrad {

struct NpyHeader {
  char kind = 0;  ///< NumPy's letter: 'b', 'i', 'u', 'f', or for strings 'S' or 'U'.
  int64_t element_bytes = 0;
  bool big_endian = false, fortran_order = false;
  Shape shape;
  int64_t data_offset = 0;
};

/// It throws unless the rest of the file is exactly the elements that the header describes.
NpyHeader read_npy_header(const InputFile& file);

}  // namespace stepgrad
