#include <zlib.h>

#include <algorithm>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/export/c_files.hpp>
#include <stepgrad/quant/export/c_layers.hpp>

namespace stepgrad::quant {
namespace {

using c::Input;

constexpr size_t longest_label = 4095;  // The longest string that C99 compilers must take.
// Bounds for Thumb-2 at -Os, like those of the kernels.
constexpr int64_t entry_code_bytes = 224;
constexpr int64_t stack_bytes = 768;

constexpr std::string_view header_text =
    R"c(/* An integer model, exported by stepgrad. It is C99 with no heap and no floating point, and it
 * gives the same bits as the model that was evaluated. */
#ifndef $NAME_MODEL_INCLUDED
#define $NAME_MODEL_INCLUDED

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

$inputs
/* output: $output_shape in row-major order.
 * It stands for output * SCALE_MANTISSA * 2^SCALE_EXPONENT, a scale of $scale. */
#define $NAME_OUTPUT_SIZE $output_size
$output_macros$label_declaration
/* RAM is the arena and the stack. Flash is the constants and the code. The arena's size is exact;
 * the others are upper bounds for GCC's Thumb-2 at -Os, without the compiler's library. */
#define $NAME_ARENA_BYTES $arena_bytes
#define $NAME_STACK_BYTES $stack_bytes
#define $NAME_CONSTANT_BYTES $constant_bytes
#define $NAME_FLASH_BYTES $flash_bytes

/* What the functions return. */
#define $NAME_OK 0
#define $NAME_BAD_INPUT 1 /* An index or code was out of range. The output is untouched. */
#define $NAME_MISMATCH 2  /* The self-test did not get what the library got. */

/* Working memory. It need not be cleared, and holds nothing between calls. */
typedef struct {
  int32_t words[$NAME_ARENA_BYTES / 4];
} $name_arena;

/* Runs one example. Calls with different arenas may run at the same time. */
int $name_run_in($name_arena *arena, $parameters, int32_t *output);
/* Runs a stored example, and compares with the output that the library gave for it. */
int $name_self_test_in($name_arena *arena);

/* The same in a static arena, one call at a time. Define this macro to leave that arena out. */
#ifndef $NAME_NO_STATIC_ARENA
int $name_run($parameters, int32_t *output);
int $name_self_test(void);
#endif

#ifdef __cplusplus
}
#endif

#define $NAME_HEADER_ID $id

#endif
)c";

constexpr std::string_view source_text =
    R"c(/* An integer model, exported by stepgrad: first the kernels, then each layer's constants, and last
 * the model itself, in run_layers. A tensor holds codes, which stand for (code - zero) * scale. */
#include "$file.h"

#if $NAME_HEADER_ID != $id
#error "$file.h is from another export than this file"
#endif
$kernels$constants$label_definition
/* Gives the output's codes, or null for bad input. Tensors share the arena where their lives do
 * not overlap. */
static const $result_type *run_layers(int32_t *words, $parameters) {
$declarations$unused
$statements  return $result;
}

int $name_run_in($name_arena *arena, $parameters, int32_t *output) {
  const $result_type *codes = run_layers(arena->words, $arguments);
  if (!codes) return $NAME_BAD_INPUT;
  for (int32_t i = 0; i < $NAME_OUTPUT_SIZE; ++i) output[i] = codes[i]$less_zero;
  return $NAME_OK;
}

int $name_self_test_in($name_arena *arena) {
  const $result_type *codes = run_layers(arena->words, $examples);
  for (int32_t i = 0; i < $NAME_OUTPUT_SIZE; ++i) {
    if (!codes || codes[i] != $expected[i]) return $NAME_MISMATCH;
  }
  return $NAME_OK;
}

#ifndef $NAME_NO_STATIC_ARENA
static $name_arena workspace;

int $name_run($parameters, int32_t *output) {
  return $name_run_in(&workspace, $arguments, output);
}

int $name_self_test(void) { return $name_self_test_in(&workspace); }
#endif
)c";

bool is_letter(char x) { return (x >= 'a' && x <= 'z') || (x >= 'A' && x <= 'Z'); }

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [&](char x) {
    return is_letter(x) || (x >= '0' && x <= '9') || punctuation.find(x) != punctuation.npos;
  });
}

/// The value whose codes are the output.
int output_codes(const IntegerModel& model) {
  std::string list;
  for (const std::string& part : model.float_parts()) list += "\n  " + part;
  STEPGRAD_CHECK(list.empty(), Error,
                 "export_c: these parts run in float; change them until the model converts "
                 "without allow_float:{}",
                 list);
  const integer::Layer* last = model.program().producer(model.program().output);
  STEPGRAD_CHECK(last != nullptr && std::holds_alternative<integer::Dequantize>(last->operation),
                 Error, "export_c: the model's output does not come from an integer layer");
  return last->inputs[0];
}

std::vector<Input> inputs_of(const integer::Program& program, std::vector<CInput> forms) {
  const bool only_indices = std::all_of(program.inputs.begin(), program.inputs.end(),
                                        [&](int i) { return is_integer(program.values[i].dtype); });
  if (forms.empty() && only_indices) forms.resize(program.inputs.size(), CInput::indices);
  STEPGRAD_CHECK(forms.size() == program.inputs.size(), ValueError,
                 "export_c: got {} entries in the option `inputs`, expected {}; say what the C "
                 "function takes for each input: pixels, pcm, codes or indices",
                 forms.size(), program.inputs.size());
  std::vector<Input> inputs;
  for (size_t i = 0; i < forms.size(); ++i) inputs.emplace_back(program, i, forms[i]);
  return inputs;
}

void add_signature(c::Fields& fields, const integer::Program& program,
                   const std::vector<Input>& inputs, const std::string& macro) {
  std::string parameters, arguments, descriptions, unused;
  for (const Input& input : inputs) {
    const char* comma = arguments.empty() ? "" : ", ";
    parameters += fmt::format("{}const {} *{}", comma, c::type_name(input.dtype()), input.name);
    arguments += comma + input.name;
    descriptions += input.describe(macro);
    const auto reads = [&](const integer::Layer& x) {
      return x.inputs == std::vector{input.value};
    };
    if (std::none_of(program.layers.begin(), program.layers.end(), reads))
      unused += fmt::format("  (void){};\n", input.name);
  }
  fields.insert(fields.end(), {{"parameters", parameters},
                               {"arguments", arguments},
                               {"inputs", descriptions},
                               {"unused", unused}});
}

void add_self_test(c::Fields& fields, c::Unit& unit, const IntegerModel& model,
                   const std::vector<Input>& inputs, int result) {
  unit.begin("example", "The self-test: random input, and the codes that the library gave for it.");
  Generator generator;
  std::vector<Tensor> examples;
  std::string names;
  for (const Input& input : inputs) {
    const Tensor samples = input.random_example(generator);
    examples.push_back(input.to_model(samples));
    names += (names.empty() ? "" : ", ") + unit.array(input.name, samples);
  }
  fields.emplace_back("examples", names);
  fields.emplace_back("expected", unit.array("codes", model.capture(examples)[result]));
}

void add_labels(c::Fields& fields, c::Unit& unit, const std::vector<std::string>& labels,
                const std::string& prefix) {
  std::string rows;
  for (const std::string& label : labels) {
    STEPGRAD_CHECK(label.size() <= longest_label && label.find('\0') == label.npos, ValueError,
                   "export_c: label {} is not a C string; expected at most {} bytes, and no NUL",
                   c::quoted(label.substr(0, 40)), longest_label);
    rows += fmt::format("  {},\n", c::quoted(label));
    unit.constant_bytes += round_up(std::ssize(label) + 1, 4) + 4;
  }
  const std::string count = c::upper_case(prefix) + "_LABEL_COUNT";
  const std::string array = fmt::format("const char *const {}_labels[{}]", prefix, count);
  fields.emplace_back("label_declaration",
                      labels.empty() ? ""
                                     : fmt::format("\n/* The classes along the output's last axis. "
                                                   "*/\n#define {} {}\nextern {};\n",
                                                   count, labels.size(), array));
  fields.emplace_back("label_definition",
                      labels.empty() ? "" : fmt::format("\n{} = {{\n{}}};\n", array, rows));
}

}  // namespace

CFiles to_c(const IntegerModel& model, const std::string& name, const CExportOptions& options) {
  STEPGRAD_CHECK(is_made_of(name, "_-.+"), ValueError,
                 "export_c: got the file name {}, expected letters, digits and _-.+",
                 c::quoted(name));
  const std::string& prefix = options.prefix.empty() ? name : options.prefix;
  STEPGRAD_CHECK(is_made_of(prefix, "_") && is_letter(prefix[0]), ValueError,
                 "export_c: C names cannot start with {}; leave off any extension, or set the "
                 "option `prefix` to a letter followed by letters, digits and underscores",
                 c::quoted(prefix));
  const Unobserved unobserved;
  const integer::Program& program = model.program();
  const int result = output_codes(model);
  const integer::Value& output = program.values[result];
  const std::vector<Input> inputs = inputs_of(program, options.inputs);

  c::Unit unit;
  const c::Buffer codes = c::add_layers(unit, program, inputs, result);
  const std::string macro = c::upper_case(prefix);
  c::Fields fields{{"name", prefix}, {"NAME", macro}, {"file", name}};
  add_signature(fields, program, inputs, macro);
  add_self_test(fields, unit, model, inputs, result);
  add_labels(fields, unit, program.labels, prefix);
  fields.emplace_back("result_type", c::type_name(codes.dtype));
  fields.emplace_back("result", unit[codes]);
  const c::ArenaPlan plan = unit.plan();
  fields.insert(fields.end(),
                {{"output_shape", to_string(output.shape)},
                 {"output_size", output.shape.numel()},
                 {"output_macros", c::scale_macros(macro + "_OUTPUT", output.scale)},
                 {"scale", fmt::format("{}", output.scale)},
                 {"less_zero", output.zero == 0 ? "" : fmt::format(" - {}", output.zero)},
                 {"arena_bytes", plan.size * 4},
                 {"stack_bytes", stack_bytes},
                 {"constant_bytes", unit.constant_bytes},
                 {"flash_bytes", unit.constant_bytes + unit.code_bytes + entry_code_bytes},
                 {"kernels", unit.kernels},
                 {"constants", unit.constants},
                 {"declarations", unit.declarations(plan)},
                 {"statements", unit.statements},
                 {"id", ""}});

  // A source compiled against an older header could overrun the arena, so it checks which it got.
  const std::string unstamped = c::filled(header_text, fields);
  fields.back().value = fmt::format(
      "0x{:08x}UL", crc32_z(0, reinterpret_cast<const Bytef*>(unstamped.data()), unstamped.size()));
  return {c::filled(header_text, fields), c::filled(source_text, fields)};
}

void export_c(const IntegerModel& model, const std::string& path_stem,
              const CExportOptions& options) {
  const CFiles files = to_c(model, path_stem.substr(path_stem.rfind('/') + 1), options);
  write_c_files({{path_stem + ".c", files.source}, {path_stem + ".h", files.header}});
}

}  // namespace stepgrad::quant
