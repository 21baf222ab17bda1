#pragma once

#include <string>
#include <string_view>
#include <vector>

// Text on its way in from users' files, and on its way out to terminals and spreadsheets.
namespace stepgrad {

/// As UTF-8. `encoding` is any name that iconv knows. An error gives the line.
std::string decode_text(std::string bytes, const std::string& encoding);

/// What texts that read alike have in common: accents are joined to their letters (Unicode's NFC),
/// invisible characters are gone, and words have one plain space between them. A text that is
/// nothing but such characters, is not UTF-8, or has over 1,024 bytes stands for itself.
std::string spelling_key(std::string_view text);
/// The same without letter case.
std::string caseless_key(std::string_view text);

/// With control characters and stray bytes written as `\x1b`, so that it is one line of UTF-8 and
/// cannot steer a terminal.
std::string printable(std::string_view text);
/// For a message: the same in quotes, cut short if it is long, with invisible characters shown too.
std::string in_quotes(std::string_view text);
/// The first few, each in quotes, for a message.
std::string in_quotes(const std::vector<std::string>& texts);

/// A cell of a CSV file. Text that a spreadsheet would run as a formula gets an apostrophe first.
std::string csv_cell(std::string_view text);

/// Changes ASCII letters only: for the program's own words, such as a file's extension.
std::string lower_case(std::string_view text);

}  // namespace stepgrad
