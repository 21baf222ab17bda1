#pragma once

// For source files only, so that users need not have fmt's headers.
#include <fmt/core.h>
#if FMT_VERSION >= 110000  // From then on, fmt::format is only in the larger header.
#include <fmt/format.h>
#endif

#include <stepgrad/core/support/error.hpp>

/// Throws `Kind` with a formatted message. The message's arguments are evaluated only on failure.
#define STEPGRAD_CHECK(condition, Kind, ...)                     \
  do {                                                           \
    if (__builtin_expect(!static_cast<bool>(condition), 0) != 0) \
      throw Kind(::fmt::format(__VA_ARGS__));                    \
  } while (false)
