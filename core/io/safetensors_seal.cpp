#include <zlib.h>

#include <charconv>
#include <stepgrad/core/io/safetensors_seal.hpp>
#include <stepgrad/core/io/text.hpp>
#include <stepgrad/core/support/check.hpp>

namespace stepgrad::safetensors {
namespace {

constexpr const char *kind_key = "stepgrad.kind", *version_key = "stepgrad.version",
                     *checksum_key = "stepgrad.crc32";

bool has_seal(const Metadata& metadata) {
  return metadata.contains(kind_key) || metadata.contains(version_key) ||
         metadata.contains(checksum_key);
}

/// Of the contents, not the layout, so that it survives a rewrite by another library.
std::string checksum(const Header& header, const Contents& contents) {
  uLong crc = 0;
  const auto add_number = [&](uint64_t number) {
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(&number), sizeof number);
  };
  const auto add = [&](std::string_view field) {
    add_number(field.size());
    if (!field.empty())
      crc = crc32_z(crc, reinterpret_cast<const Bytef*>(field.data()), field.size());
  };
  add_number(header.metadata.size());
  for (const auto& [key, value] : header.metadata) {
    add(key);
    add(value);
  }
  std::map<std::string_view, size_t> by_name;
  for (const Entry& entry : header.entries) by_name.emplace(entry.name, by_name.size());
  for (const auto& [name, i] : by_name) {
    add(name);
    add(header.entries[i].dtype);
    add_number(header.entries[i].shape.size());
    for (const int64_t size : header.entries[i].shape) add_number(size);
    add(contents[i]);
  }
  return fmt::format("{:08x}", crc);
}

FileFormat take_seal(Header& header, const Contents& contents) {
  const auto stated = header.metadata.extract(checksum_key);
  STEPGRAD_CHECK(stated && stated.mapped() == checksum(header, contents), FileError,
                 "its checksum does not match, so it was damaged or changed after it was written");
  const auto kind = header.metadata.extract(kind_key);
  const auto version = header.metadata.extract(version_key);
  STEPGRAD_CHECK(kind && version, FileError, "it does not state its kind and its version");
  FileFormat format{kind.mapped(), 0};
  const std::string& digits = version.mapped();
  std::from_chars(digits.data(), digits.data() + digits.size(), format.version);
  STEPGRAD_CHECK(std::to_string(format.version) == digits, FileError,
                 "its version is {}, expected a whole number", in_quotes(digits));
  return format;
}

}  // namespace

void seal(Header& header, const Contents& contents, const FileFormat& format) {
  STEPGRAD_CHECK(!has_seal(header.metadata), ValueError,
                 "safetensors: the metadata keys {}, {} and {} are reserved; leave them out",
                 kind_key, version_key, checksum_key);
  header.metadata.emplace(kind_key, format.kind);
  header.metadata.emplace(version_key, std::to_string(format.version));
  header.metadata.emplace(checksum_key, checksum(header, contents));
}

FileFormat unseal(Header& header, const Contents& contents,
                  const std::optional<FileFormat>& expected) {
  FileFormat found = has_seal(header.metadata) ? take_seal(header, contents) : FileFormat();
  STEPGRAD_CHECK(!expected || found.kind == expected->kind, FileError,
                 "its kind is {}, expected '{}'; load it as what it was saved from",
                 in_quotes(found.kind), expected->kind);
  const FileFormat known = expected.value_or(FileFormat());
  STEPGRAD_CHECK(found.kind != known.kind || found.version == known.version, FileError,
                 "it has format version {}, and this stepgrad reads version {}; use the release "
                 "that wrote it",
                 found.version, known.version);
  return found;
}

}  // namespace stepgrad::safetensors
