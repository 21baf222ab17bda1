#include <algorithm>
#include <nlohmann/json.hpp>
#include <stepgrad/core/ops/arithmetic.hpp>
#include <stepgrad/core/support/check.hpp>
#include <stepgrad/core/support/parallel.hpp>
#include <stepgrad/quant/integer/json.hpp>
#include <stepgrad/quant/integer/json_fields.hpp>
#include <stepgrad/quant/integer/memory.hpp>
#include <stepgrad/quant/integer/validate.hpp>
#include <stepgrad/quant/packing/pack.hpp>
#include <unordered_map>

namespace stepgrad::quant::integer {
namespace {

using Json = nlohmann::json;

constexpr int max_depth = 12;
constexpr double json_item_bytes = 96;  // Parsed, and again in the program.
constexpr int widest_packed = 15;

template <class T>
concept Number = std::is_arithmetic_v<T>;
template <class T>
concept Record = requires(T& x) {
  fields(x);
};

/// Files name the alternatives of a variant, and so do not depend on their order.
const char* name_at(size_t index, const Operation& /*x*/) { return kind_name(index); }
const char* name_at(size_t index, const decltype(Attribute::value)& /*x*/) {
  return std::array{"integer", "real", "sizes"}.at(index);
}

/// Stored codes count from this one. Those too wide to pack are int16.
int32_t origin_of(const CodeRange& range) {
  return range.min + (range.bits() > widest_packed ? 1 << 15 : 0);
}

class Writer {
 public:
  std::string data;

  template <std::integral T>
  Json write(T x) {
    return static_cast<int64_t>(x);
  }
  /// JSON has no infinities, and need not keep every bit.
  template <std::floating_point T>
  Json write(T x) {
    return append(&x, sizeof x);
  }
  Json write(DType x) { return stepgrad::to_string(x); }
  Json write(const std::string& x) { return x; }
  Json write(const Shape& x) { return std::vector<int64_t>(x.begin(), x.end()); }
  template <class T>
  Json write(const std::vector<T>& x) {
    if constexpr (Number<T>) {
      return append(x.data(), x.size() * sizeof(T));
    } else {
      Json list = Json::array();
      for (const T& item : x) list.push_back(write(item));
      return list;
    }
  }
  template <class T>
  Json write(const std::optional<T>& x) {
    return x ? write(*x) : Json();
  }
  template <class... T>
  Json write(const std::variant<T...>& x) {
    return Json::array({name_at(x.index(), x),
                        std::visit([this](const auto& held) { return this->write(held); }, x)});
  }
  template <Record T>
  Json write(const T& x) {
    Json list = Json::array();
    std::apply([&](const auto&... field) { (list.push_back(this->write(field)), ...); },
               fields(const_cast<T&>(x)));
    return list;
  }
  Json write(const Tensor& x) {
    return Json::array({write(x.dtype()), write(x.shape()), append(x)});
  }
  Json write(PackedWeight x) {
    return write_codes(x.weight.bytes, {0, x.weight.top, x.weight.stride});
  }
  Json write(PackedConstant x) {
    const auto& [tensor, grid] = x.constant;
    return grid ? write_codes(tensor, grid->range) : write(tensor);
  }

 private:
  Json write_codes(const Tensor& codes, const CodeRange& range) {
    const Tensor levels = ((codes.to(int32) - origin_of(range)) / range.stride).to(int16);
    return Json::array(
        {write(codes.shape()),
         append(range.bits() > widest_packed ? levels : pack(levels, range.bits(), uint8))});
  }
  Json append(const Tensor& x) { return append(x.contiguous().raw_data(), x.nbytes()); }
  /// Equal arrays, such as tied weights, are stored once.
  Json append(const void* bytes, size_t size) {
    if (size == 0) return Json::array({0, 0});
    const auto [known, is_new] =
        offsets_.emplace(std::string(static_cast<const char*>(bytes), size), data.size());
    if (is_new) data += known->first;
    return Json::array({known->second, size});
  }

  std::unordered_map<std::string, size_t> offsets_;
};

class Reader {
 public:
  Reader(const Tensor& data, MemoryBudget& budget)
      : data_(static_cast<const char*>(data.raw_data()), data.nbytes()), budget_(budget) {}

  template <std::integral T>
  void read(const Json& json, T& x) {
    const bool is_int64 = json.is_number_integer() &&
                          (!json.is_number_unsigned() || json.get<uint64_t>() <= INT64_MAX);
    expect(is_int64, "an integer");
    x = static_cast<T>(json.get<int64_t>());
    expect(static_cast<int64_t>(x) == json.get<int64_t>(), "a smaller integer");
  }
  template <std::floating_point T>
  void read(const Json& json, T& x) {
    x = *elements(json, {}, dtype_of<T>()).template data<T>();
  }
  static void read(const Json& json, DType& x) {
    for (x = bool_; json != stepgrad::to_string(x); x = static_cast<DType>(static_cast<int>(x) + 1))
      expect(x != float64, "a known dtype");
  }
  static void read(const Json& json, std::string& x) { x = json.get<std::string>(); }
  void read(const Json& json, Shape& x) {
    expect(json.is_array() && json.size() <= max_rank, "a list of at most 8 sizes");
    x = {};
    for (const Json& size : json) x.push_back(get<int64_t>(size));
  }
  template <class T>
  void read(const Json& json, std::vector<T>& x) {
    if constexpr (Number<T>) {
      const std::string_view bytes = take(json);
      expect(bytes.size() % sizeof(T) == 0, "an array of whole elements");
      x.resize(bytes.size() / sizeof(T));
      std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(x.data()));
    } else {
      expect(json.is_array(), "a list");
      for (const Json& item : json) read(item, x.emplace_back());
    }
  }
  template <class T>
  void read(const Json& json, std::optional<T>& x) {
    if (!json.is_null()) read(json, x.emplace());
  }
  template <size_t index = 0, class... T>
  void read(const Json& json, std::variant<T...>& x) {
    if (list(json, 2)[0] == name_at(index, x)) return read(json[1], x.template emplace<index>());
    if constexpr (index + 1 < sizeof...(T)) return read<index + 1>(json, x);
    expect(false, "a known kind of layer or attribute");
  }
  template <Record T>
  void read(const Json& json, T& x) {
    auto item = list(json, std::tuple_size_v<decltype(fields(x))>).begin();
    std::apply([&](auto&&... field) { (this->read(*item++, field), ...); }, fields(x));
  }
  void read(const Json& json, Tensor& x) {
    const auto dtype = get<DType>(list(json, 3)[0]);
    // A byte other than 0 or 1 is not a valid C++ bool.
    x = elements(json[2], get<Shape>(json[1]), dtype == bool_ ? uint8 : dtype).to(dtype);
  }
  void read(const Json& json, PackedWeight x) {
    const int stride = x.weight.stride;
    expect(stride == 1 || stride == 2, "a code stride of 1 or 2");
    x.weight.bytes = read_codes(json, {0, x.weight.top / stride}) * stride;
  }
  void read(const Json& json, PackedConstant x) {
    if (!x.constant.grid) return read(json, x.constant.tensor);
    x.constant.tensor = read_codes(json, x.constant.grid->range);
  }

 private:
  static void expect(bool holds, const char* what) {
    STEPGRAD_CHECK(holds, FileError, "its graph is malformed: expected {}", what);
  }
  static const Json& list(const Json& json, size_t size) {
    expect(json.is_array() && json.size() == size, "a list of another length");
    return json;
  }
  template <class T>
  T get(const Json& json) {
    T x{};
    read(json, x);
    return x;
  }

  std::string_view take(const Json& json) {
    const auto offset = get<size_t>(list(json, 2)[0]);
    const auto size = get<size_t>(json[1]);
    expect(offset <= data_.size() && size <= data_.size() - offset, "arrays within the data");
    budget_.spend(static_cast<double>(size));  // At each use of a shared array.
    return data_.substr(offset, size);
  }
  Tensor elements(const Json& json, const Shape& shape, DType dtype) {
    check_size(shape);
    const std::string_view bytes = take(json);
    expect(std::ssize(bytes) == shape.numel() * element_size(dtype),
           "an array that fits its shape");
    Tensor x = empty(shape, dtype);
    std::copy(bytes.begin(), bytes.end(), static_cast<char*>(x.mutable_raw_data()));
    return x;
  }
  Tensor read_codes(const Json& json, const CodeRange& stated) {
    const CodeRange range = stated.checked();
    const auto shape = get<Shape>(list(json, 2)[0]);
    check_size(shape);
    const int64_t size = shape.numel();
    budget_.spend(2 * static_cast<double>(size));
    const Tensor levels =
        range.bits() > widest_packed
            ? elements(json[1], shape, int16)
            : unpack(elements(json[1], {range.bits(), ceil_div(size, 8)}, uint8), size);
    return (levels.to(int32) * range.stride + origin_of(range)).to(range.dtype()).reshape(shape);
  }

  std::string_view data_;
  MemoryBudget& budget_;
};

}  // namespace

JsonProgram to_json(const Program& program) try {
  const Unobserved unobserved;
  Writer writer;
  std::string graph = writer.write(program).dump();
  return {std::move(graph),
          from_blob(writer.data.data(), {std::ssize(writer.data)}, uint8).clone()};
} catch (const Json::type_error&) {
  throw ValueError("save: got a label or a module's name that is not valid UTF-8");
}

Program from_json(const JsonProgram& stored, int64_t max_bytes) try {
  MemoryBudget budget(max_bytes);
  const auto within_limits = [&](int depth, Json::parse_event_t event, Json& /*parsed*/) {
    STEPGRAD_CHECK(depth <= max_depth && event != Json::parse_event_t::object_start, FileError,
                   "its graph is nested too deeply, or in other things than lists");
    budget.spend(json_item_bytes);
    return true;
  };
  const Unobserved unobserved;
  Program program;
  Reader(stored.data, budget).read(Json::parse(stored.graph, within_limits), program);
  return program;
} catch (const Json::exception& error) {
  throw FileError(fmt::format("its graph is malformed: {:.200}", error.what()));
}

}  // namespace stepgrad::quant::integer
