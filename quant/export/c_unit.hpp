#pragma once

#include <set>
#include <stepgrad/core/tensor/tensor.hpp>
#include <stepgrad/quant/export/c_arena.hpp>
#include <stepgrad/quant/export/c_kernels.hpp>

namespace stepgrad::quant::c {

/// Below this, every index and bit position in the C fits int32 with room to spare.
inline constexpr int64_t max_size = int64_t{1} << 27;

/// A C string literal that is also safe inside a comment, whatever `text` holds.
std::string quoted(std::string_view text);
/// "uint8_t" and the like.
std::string type_name(DType dtype);

/// A member of a struct or a gap in a text, with its value.
struct Field {
  Field(const char* name, std::string value) : name(name), value(std::move(value)) {}
  Field(const char* name, int64_t value) : Field(name, std::to_string(value)) {}
  std::string name, value;
};
using Fields = std::vector<Field>;

/// Replaces each `$name` by the first field that fits. Nothing in a value is taken for a name.
std::string filled(std::string_view text, const Fields& fields);

/// A tensor in the arena.
struct Buffer {
  int index = -1;
  DType dtype = uint8;
};

/// The parts of a C file, as layers add to them, and the flash that they take.
class Unit {
 public:
  /// Starts a layer or the like. The names of its constants start with `name`.
  void begin(const std::string& name, const std::string& comment);

  /// Adds a kernel, after those that it needs, unless it is there.
  void use(const Kernel& kernel, DType code = uint8);

  // These define a constant, and give a pointer to it.
  std::string array(const std::string& role, const Tensor& values);
  std::string record(const std::string& role, const std::string& type, const Fields& fields);
  std::string records(const std::string& role, const std::string& type,
                      const std::vector<Fields>& rows);

  Buffer allocate(int64_t count, DType dtype);
  /// The buffer's name in the next statement, until which it is kept.
  std::string operator[](Buffer buffer);
  void call(const std::string& function, const std::vector<std::string>& arguments);
  /// For a kernel that returns 0 on bad input.
  void checked_call(const std::string& function, const std::vector<std::string>& arguments);

  /// Call these last. The arena's sizes are in int32 words.
  ArenaPlan plan() const { return plan_arena(lifetimes_); }
  std::string declarations(const ArenaPlan& plan) const;

  std::string kernels, constants, statements;
  int64_t constant_bytes = 0, code_bytes = 0;

 private:
  std::string define(const std::string& role, const std::string& type, const std::string& rest,
                     int64_t bytes);
  void add_statement(const std::string& text);

  std::string name_, constant_comment_, statement_comment_;
  std::set<std::pair<const Kernel*, DType>> used_;
  std::vector<Lifetime> lifetimes_;
  std::vector<DType> dtypes_;
  int step_ = 0;
};

}  // namespace stepgrad::quant::c
