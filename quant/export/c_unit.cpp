#include <algorithm>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/export/c_unit.hpp>
#include <utility>

namespace stepgrad::quant::c {
namespace {

constexpr size_t line_width = 100;
constexpr int64_t word_bytes = 4;  // Also those of a pointer on the targets that figures are for.
constexpr int64_t call_bytes = 28;

/// The items with commas, on indented lines.
std::string wrapped(const std::vector<std::string>& items) {
  std::string text;
  size_t column = line_width;
  for (const std::string& item : items) {
    if (column + item.size() + 2 > line_width) {
      text += "\n ";
      column = 1;
    }
    text.append(" ").append(item).append(",");
    column += item.size() + 2;
  }
  return text + "\n";
}

std::vector<std::string> designated(const Fields& fields) {
  std::vector<std::string> items;
  for (const Field& field : fields) items.push_back("." + field.name + " = " + field.value);
  return items;
}

std::string joined(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return text;
}

}  // namespace

std::string quoted(std::string_view text) {
  // A star could end a comment, and question marks could make a trigraph.
  constexpr std::string_view special = "\"\\?*";
  std::string literal = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool plain = byte >= ' ' && byte <= '~' && special.find(letter) == special.npos;
    literal += plain ? std::string(1, letter) : fmt::format("\\{:03o}", byte);
  }
  return literal + '"';
}

std::string filled(std::string_view text, const Fields& fields) {
  std::string result;
  for (size_t at = text.find('$'); at != text.npos; at = text.find('$')) {
    result += text.substr(0, at);
    text.remove_prefix(at + 1);
    const auto field = std::find_if(fields.begin(), fields.end(),
                                    [&](const Field& f) { return text.starts_with(f.name); });
    STEPGRAD_CHECK(field != fields.end(), Error, "export_c: no value for ${}", text.substr(0, 16));
    result += field->value;
    text.remove_prefix(field->name.size());
  }
  return result.append(text);
}

std::string type_name(DType dtype) { return fmt::format("{}_t", to_string(dtype)); }

void Unit::begin(const std::string& name, const std::string& comment) {
  name_ = name;
  constant_comment_ = fmt::format("\n/* {} */\n", comment);
  statement_comment_ = fmt::format("  /* {} */\n", comment);
}

void Unit::use(const Kernel& kernel, DType code) {
  if (!used_.emplace(&kernel, code).second) return;
  for (const Kernel* needed : kernel.needs) {
    if (needed != nullptr) use(*needed);
  }
  kernels += filled(kernel.text, {{"code", std::string(to_string(code))}});
  code_bytes += kernel.code_bytes;
}

std::string Unit::define(const std::string& role, const std::string& type, const std::string& rest,
                         int64_t bytes) {
  std::string name = role.empty() ? name_ : name_ + "_" + role;
  constants += std::exchange(constant_comment_, "");
  constants += fmt::format("static const {} {}{};\n", type, name, rest);
  constant_bytes += round_up(bytes, 2 * word_bytes);  // The next may be aligned for int64.
  return name;
}

std::string Unit::array(const std::string& role, const Tensor& values) {
  std::vector<std::string> items;
  for (const int64_t value : values.to_vector<int64_t>()) items.push_back(std::to_string(value));
  return define(
      role, type_name(values.dtype()),
      fmt::format("[{}] = {{{}}}", items.size(), items.size() == 1 ? items[0] : wrapped(items)),
      values.nbytes());
}

std::string Unit::record(const std::string& role, const std::string& type, const Fields& fields) {
  return "&" + define(role, type, fmt::format(" = {{{}}}", wrapped(designated(fields))),
                      std::ssize(fields) * word_bytes);
}

std::string Unit::records(const std::string& role, const std::string& type,
                          const std::vector<Fields>& rows) {
  std::string text;
  for (const Fields& row : rows) text += fmt::format("  {{{}}},\n", joined(designated(row)));
  return define(role, type, fmt::format("[{}] = {{\n{}}}", rows.size(), text),
                std::ssize(rows) * std::ssize(rows[0]) * word_bytes);
}

Buffer Unit::allocate(int64_t count, DType dtype) {
  lifetimes_.push_back({ceil_div(count * element_size(dtype), word_bytes), step_, step_});
  dtypes_.push_back(dtype);
  return {static_cast<int>(dtypes_.size()) - 1, dtype};
}

std::string Unit::operator[](Buffer buffer) {
  lifetimes_.at(buffer.index).last = step_;
  return fmt::format("t{}", buffer.index);
}

void Unit::add_statement(const std::string& text) {
  statements += fmt::format("{}  {};\n", std::exchange(statement_comment_, ""), text);
  code_bytes += call_bytes;
  ++step_;
}

void Unit::call(const std::string& function, const std::vector<std::string>& arguments) {
  add_statement(fmt::format("{}({})", function, joined(arguments)));
}

void Unit::checked_call(const std::string& function, const std::vector<std::string>& arguments) {
  add_statement(fmt::format("if (!{}({})) return 0", function, joined(arguments)));
}

std::string Unit::declarations(const ArenaPlan& plan) const {
  std::string text;
  for (size_t i = 0; i < dtypes_.size(); ++i) {
    text += fmt::format("  {0} *const t{1} = ({0} *)(words + {2}); /* {3} bytes */\n",
                        type_name(dtypes_[i]), i, plan.offsets[i], lifetimes_[i].size * word_bytes);
  }
  return text;
}

}  // namespace stepgrad::quant::c
