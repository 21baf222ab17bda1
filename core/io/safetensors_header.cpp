#include <nlohmann/json.hpp>
#include <set>
#include <stepgrad/core/io/safetensors_header.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>

namespace stepgrad::safetensors {
namespace {

using Json = nlohmann::json;
constexpr std::string_view metadata_key = "__metadata__";

/// Takes the JSON parser's events. A parsed document would lose the order of the tensors, hide
/// repeated names, and let a header of nested brackets take gigabytes.
class HeaderBuilder final : public Json::json_sax_t {
 public:
  Header header;

  bool start_object(size_t /*size*/) override {
    expect(++depth_ <= 2 && list_ == nullptr, "an object");
    fields_.clear();
    return true;
  }
  bool end_object() override {
    if (depth_-- == 2 && !in_metadata()) {
      STEPGRAD_CHECK(fields_.size() == 3, FileError,
                     "tensor '{:.200}' lacks one of dtype, shape and data_offsets", name_);
    }
    return true;
  }
  bool key(std::string& key) override {
    STEPGRAD_CHECK((depth_ == 1 ? names_ : fields_).insert(key).second, FileError,
                   "the header has '{:.200}' twice", key);
    (depth_ == 1 ? name_ : field_) = key;
    if (depth_ == 1 && !in_metadata()) header.entries.push_back({.name = key});
    return true;
  }
  bool string(std::string& text) override {
    expect(at("dtype") || (depth_ == 2 && in_metadata()), "text");
    (in_metadata() ? header.metadata[field_] : header.entries.back().dtype) = std::move(text);
    return true;
  }
  bool start_array(size_t /*size*/) override {
    expect(at("shape") || at("data_offsets"), "a list");
    list_ = at("shape") ? &header.entries.back().shape : &header.entries.back().offsets;
    return true;
  }
  bool end_array() override {
    list_ = nullptr;
    return true;
  }
  bool number_unsigned(uint64_t value) override {
    expect(list_ != nullptr, "a number");
    expect(value <= INT64_MAX, "a number above 2^63");
    STEPGRAD_CHECK(list_->size() < max_rank, FileError,
                   "the {} of '{:.200}' has more than {} entries", field_, name_, max_rank);
    list_->push_back(static_cast<int64_t>(value));
    return true;
  }
  bool null() override { return expect(depth_ == 1 && in_metadata(), "null"); }
  bool boolean(bool /*value*/) override { return expect(false, "true or false"); }
  bool number_integer(int64_t /*value*/) override { return expect(false, "a negative number"); }
  bool number_float(double /*value*/, const std::string& /*text*/) override {
    return expect(false, "a number that is not a 64-bit integer");
  }
  bool binary(Json::binary_t& /*bytes*/) override { return expect(false, "binary data"); }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    throw FileError(fmt::format("the header is not valid JSON, at its byte {}", position));
  }

 private:
  bool in_metadata() const { return name_ == metadata_key; }
  bool at(std::string_view field) const {
    return depth_ == 2 && list_ == nullptr && !in_metadata() && field_ == field;
  }
  bool expect(bool allowed, const char* found) const {
    STEPGRAD_CHECK(allowed, FileError,
                   "the header has {} where the format allows none, under '{:.200}'", found, name_);
    return true;
  }

  int depth_ = 0;
  std::string name_, field_;
  std::set<std::string> names_, fields_;
  Shape* list_ = nullptr;
};

std::string quote(const std::string& text) {
  try {
    return Json(text).dump();
  } catch (const Json::exception&) {
    throw ValueError("safetensors: got a name or metadata that is not valid UTF-8");
  }
}

std::string json_list(const Shape& values) {
  std::string text = to_string(values);
  std::erase(text, ' ');
  return text;
}

}  // namespace

Header parse_header(std::string_view text) {
  STEPGRAD_CHECK(text.starts_with('{') && text.find('\0') == std::string_view::npos, FileError,
                 "the header is not a JSON object; expected a safetensors file");
  HeaderBuilder builder;
  Json::sax_parse(text.begin(), text.end(), &builder);
  return std::move(builder.header);
}

std::string format_header(const Header& header) {
  std::string text, metadata;
  const auto append = [](std::string& list, const std::string& item) {
    list.append(list.empty() ? "" : ",").append(item);
  };
  for (const auto& [key, value] : header.metadata)
    append(metadata, fmt::format("{}:{}", quote(key), quote(value)));
  if (!metadata.empty()) text = fmt::format(R"("{}":{{{}}})", metadata_key, metadata);
  for (const Entry& entry : header.entries) {
    STEPGRAD_CHECK(entry.name != metadata_key, ValueError,
                   "safetensors: the format reserves the name '{}'", metadata_key);
    append(text,
           fmt::format(R"({}:{{"dtype":"{}","shape":{},"data_offsets":{}}})", quote(entry.name),
                       entry.dtype, json_list(entry.shape), json_list(entry.offsets)));
  }
  text = "{" + text + "}";
  text.resize(round_up(std::ssize(text), 8), ' ');
  STEPGRAD_CHECK(std::ssize(text) <= max_header_bytes, ValueError,
                 "safetensors: names and metadata take {} bytes, and the format allows {}",
                 text.size(), max_header_bytes);
  return text;
}

}  // namespace stepgrad::safetensors
