#pragma once

#include <string>
#include <string_view>
#include <vector>

// Text on its way in from users' files, and on its way out to terminals and spreadsheets.
namespace stepgrad {

/// As UTF-8. `encoding` is any name that iconv knows. An error gives the line.
std::string decode_text(std::string bytes, const std::string& encoding);

/// With control characters written as `\x1b`, so that it is one line and cannot steer a terminal.
std::string printable(std::string_view text);
/// The same in quotes, and cut short if it is long: for a message.
std::string in_quotes(std::string_view text);
/// The first few, each in quotes, for a message.
std::string in_quotes(const std::vector<std::string>& texts);

/// A cell of a CSV file. Text that a spreadsheet would run as a formula gets an apostrophe first.
std::string csv_cell(std::string_view text);

/// Changes ASCII letters only.
std::string lower_case(std::string_view text);

}  // namespace stepgrad
