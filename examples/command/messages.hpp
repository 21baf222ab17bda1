#pragma once

#include <string>

namespace command {

/// A line on standard error, in which the library's options are named as our flags.
void print_message(std::string line);

/// Prints each note once, though every run of a sweep has it.
void print_note(const std::string& note);

}  // namespace command
