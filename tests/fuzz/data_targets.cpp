// Files from elsewhere: IDX, npy, tables and safetensors.
#include <zlib.h>

#include <stepgrad/core/support/check.hpp>
#include <stepgrad/nn.hpp>

#include "fuzz/target.hpp"

namespace stepgrad::fuzz {
namespace {

using namespace std::string_literals;

void use_tensor(const Tensor& x) { to_string(x.to(float64).sum()); }

/// As the command would, for training and then for prediction.
void use_dataset(const std::string& path, const nn::DatasetOptions& options) {
  const nn::Dataset data = nn::load_dataset(path, options);
  data.schema.validate();
  use_tensor(data.schema.scale(data.train.x));
  use_tensor(nn::load_labelled(path, data.schema, options).y);
}

/// The array serves as inputs and as its own labels.
void use_as_examples(const std::string& path, const std::string& input) {
  const auto scaling = static_cast<nn::Scaling>(static_cast<uint8_t>(input.back()) % 6);
  use_dataset(path, {.label = {path}, .fit = {.scaling = scaling}});
}

std::string counting_bytes(int count) {
  std::string bytes;
  for (int i = 0; i < count; ++i) bytes += static_cast<char>(i % 3);
  return bytes;
}

std::string gzipped(const std::string& bytes) {
  gzFile file = gzopen(scratch().path("packed").c_str(), "wb1");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  return scratch().read("packed");
}

Seeds idx_seeds() {
  Seeds seeds;
  for (const auto& [code, size] : {std::pair{8, 1}, {9, 1}, {11, 2}, {12, 4}, {13, 4}, {14, 8}}) {
    const std::string start{0, 0, static_cast<char>(code)}, data = counting_bytes(6 * size);
    seeds.push_back(fmt::format("{}{}{}", start, "\1\0\0\0\6"s, data));
    seeds.push_back(fmt::format("{}{}{}", start, "\3\0\0\0\3\0\0\0\1\0\0\0\2"s, data));
    seeds.push_back(gzipped(seeds.back().substr(0, 5)) + gzipped(seeds.back().substr(5)));
  }
  return seeds;
}

void run_idx(const std::string& input) {
  // Zipping it here gets a changed header past gzip's checksum.
  const bool zip = input.starts_with('\0') && input.back() % 2 == 1;
  const std::string path = scratch().write("x.idx", zip ? gzipped(input) : input);
  const Tensor x = read_idx(path);
  if (x.numel() > 1 << 16) return;
  use_tensor(x);
  use_as_examples(path, input);
}

Seeds npy_seeds() {
  Seeds seeds;
  for (const char* dtype : {"|b1", "|u1", "<i2", ">u2", "<u4", ">i8", "<u8", "<f2", ">f4", "<f8"}) {
    for (const char* rest : {"False, 'shape': (6,)", "True, 'shape': (3, 1, 2)"}) {
      seeds.push_back(fmt::format("{{'descr': '{}', 'fortran_order': {}, }}\n{}", dtype, rest,
                                  counting_bytes(6 * (dtype[2] - '0'))));
    }
  }
  seeds.push_back("{'descr':'|S2','fortran_order':False,'shape':(3,)}\nabc\0ab"s);
  seeds.push_back("{'descr':'>U1','fortran_order':False,'shape':(2L,1)}\n\0\0\0\xe9\0\0\x73\x2b"s);
  seeds.push_back("\x93NUMPY\2\0\x31\0\0\0{'descr':'|i1','fortran_order':False,'shape':()}\n1"s);
  return seeds;
}

void run_npy(const std::string& input) {
  // A bare header gets the start of a file, so that it can change its length.
  const size_t length = input.find('\n') + 1;
  const std::string start{static_cast<char>(length), static_cast<char>(length >> 8)};
  const std::string path =
      scratch().write("x.npy", input.starts_with('{') ? "\x93NUMPY\1\0"s + start + input : input);
  if (npy_holds_text(path)) {
    for (const std::string& text : read_npy_text(path)) in_quotes(caseless_key(text));
    return;
  }
  use_tensor(read_npy(path));
  use_as_examples(path, input);
}

/// The first byte chooses the options.
Seeds table_seeds() {
  return {"0a,b,y\n1.5,1200,x\n-2,0.25,café\n3,4e2,cafe\u0301\n",
          "0Title;;\r\n\r\n;a;y;\r\n0;1.200,5;1;\r\n1;\u22122;0;\r\n2;1\u00a0000;1;\r\n",
          "0\xef\xbb\xbf\"a\"\t\"y\"\r\"1,5\"\t\"two\nlines, \"\"quoted\"\"\"\r2\t007\r",
          "0\xff\xfe"
          "a\0|\0y\0\n\0001\0|\0002\0\n\0003\0|\0004\0"s,
          "0a,b,c,d,e,f,g,h,y\n0.125,0.25,0.375,0.5,0.625,0.75,0.875,1,0.5\n1,2,3,4,5,6,7,8,9.5\n",
          "1 1  2 3\n4 5 6\n",
          "2notes\na;y\n1,234;caf\xe9\n2;NA\n",
          "3a,b,y\n1,2,3\n0,1,2\n",
          "4a,y,z\n1,0,1\n2,1,0\n3,1,0\n"};
}

void run_table(const std::string& input) {
  static const nn::DatasetOptions choices[] = {
      {.label = {"y"}},
      {.label = {"2"}, .table = {.separator = ' ', .header = false}},
      {.label = {"y"},
       .table = {.decimal = ',', .encoding = "windows-1252", .skip_lines = 1},
       .fit = {.task = nn::Task::classification}},
      {.label = {"y"}, .ignore = {"b"}, .fit = {.scaling = nn::Scaling::tokens}},
      {.label = {"y", "z"}, .table = {.header = true}}};
  if (input.empty()) return;
  use_dataset(scratch().write("table.csv", input.substr(1)),
              choices[static_cast<uint8_t>(input[0] - '0') % std::size(choices)]);
}

Seeds safetensors_seeds() {
  Seeds seeds{encode_safetensors({{{"a", ones({2})}, {"b", ones({}, bool_)}}, {{"key", "é"}}})};
  for (const char* dtype : {"BOOL", "I8", "U16", "F16", "BF16", "U32", "F32", "I64", "F64"}) {
    const int size = std::max(std::atoi(dtype + std::strcspn(dtype, "1368")) / 8, 1);
    seeds.push_back(fmt::format(R"({{"__metadata__":{{"format":"pt"}},)"
                                R"("none":{{"dtype":"U8","shape":[0,3],"data_offsets":[0,0]}},)"
                                R"("x":{{"dtype":"{}","shape":[2,1],"data_offsets":[0,{}]}}}})"
                                "\n{}",
                                dtype, 2 * size, counting_bytes(2 * size)));
  }
  return seeds;
}

void run_safetensors(const std::string& input) {
  const uint64_t length = input.find('\n') + 1;  // Of a bare header, as for npy.
  const std::string start(reinterpret_cast<const char*>(&length), sizeof length);
  const TensorFile file = decode_safetensors(input.starts_with('{') ? start + input : input);
  for (const auto& [name, x] : file.tensors) use_tensor(x);
  decode_safetensors(encode_safetensors(file));
}

}  // namespace

std::vector<Target> data_targets() {
  return {{"idx", idx_seeds, run_idx},
          {"npy", npy_seeds, run_npy},
          {"table", table_seeds, run_table},
          {"safetensors", safetensors_seeds, run_safetensors}};
}

}  // namespace stepgrad::fuzz
