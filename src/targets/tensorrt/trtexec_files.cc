#include "targets/tensorrt/trtexec_files.h"

#include <array>
#include <charconv>
#include <cmath>

#include "data/paths.h"
#include "data/raw.h"
#include "formats/text_file.h"
#include "support/error.h"
#include "support/files.h"
#include "support/parse_number.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr std::string_view kDecimalDigits = "0123456789";

struct TypeName {
  std::string_view name;
  DType dtype;
};

/// "float" and "half" are 8.6's words.
constexpr std::array<TypeName, 10> kTypeNames = {{
    {"float", DType::Float32},
    {"half", DType::Float16},
    {"fp32", DType::Float32},
    {"fp16", DType::Float16},
    {"bf16", DType::BFloat16},
    {"int8", DType::Int8},
    {"uint8", DType::UInt8},
    {"int32", DType::Int32},
    {"int64", DType::Int64},
    {"bool", DType::Bool},
}};

std::optional<int64_t> parse_size(std::string_view text) {
  const bool is_digits = text.find_first_not_of(kDecimalDigits) == std::string_view::npos;
  return is_digits || text == "-1" ? parse_number<int64_t>(text) : std::nullopt;
}

Shape parse_dimensions(std::string_view text) {
  Shape shape;
  for (const std::string& word : split(text == "scalar" ? "" : text, "x")) {
    const std::optional<int64_t> size = parse_size(word);
    if (!size) {
      fail(ErrorKind::Malformed, "its dimensions are '{}'; expected sizes such as 1x3x224x224",
           text.substr(0, 40));
    }
    shape.push_back(*size);
  }
  return shape;
}

Tensor narrowest_tensor(const Shape& shape, const std::vector<double>& values) {
  if (std::count(shape.begin(), shape.end(), -1) > 0) {
    fail(ErrorKind::Unsupported,
         "its size depends on data, and this release of trtexec does not export such a tensor; use "
         "TensorRT 10.7 or later, or stop before it with <<output TENSOR>>");
  }
  if (element_count(shape) != std::ssize(values)) {
    fail(ErrorKind::Malformed, "its dimensions are {}, but it has {}", to_string(shape),
         counted(std::ssize(values), "value"));
  }
  // Floats are printed with six digits, so a long whole number with more was an integer.
  const bool has_long_integer = std::any_of(values.begin(), values.end(), [](double value) {
    return std::abs(value) > 0x1p24 && std::abs(value) < 0x1p53 && std::fmod(value, 100) != 0;
  });
  return Tensor::of(shape, values).converted(has_long_integer ? DType::Float64 : DType::Float32);
}

/// trtexec writes NaN and infinity bare and escapes nothing, so a JSON parser would refuse the
/// file.
class ExportParser {
 public:
  explicit ExportParser(std::string_view text) : text_(text), rest_(text) {}

  NamedTensors parse(const std::set<std::string>& characters) {
    NamedTensors tensors;
    expect("[");
    while (!take("]")) {
      tensors.push_back(parse_tensor(characters));
      take(",");
    }
    return tensors;
  }

 private:
  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(kSpace)));
    const bool found = rest_.starts_with(token);
    rest_.remove_prefix(found ? token.size() : 0);
    return found;
  }

  void expect(std::string_view token) {
    if (!take(token)) {
      refuse(fmt::format("'{}'", token));
    }
  }

  [[noreturn]] void refuse(std::string_view wanted) const {
    if (rest_.empty()) {
      fail(ErrorKind::Malformed, "it ends where trtexec would write {}; was it cut short?", wanted);
    }
    fail(ErrorKind::Malformed, "at byte {} it has '{}', where trtexec --exportOutput writes {}",
         with_commas(rest_.data() - text_.data()), rest_.substr(0, 16), wanted);
  }

  /// Nothing is escaped, so a string ends at the quote that the next key or the end follows.
  std::string_view parse_string() {
    expect("\"");
    for (size_t end = rest_.find('"'); end != std::string_view::npos;
         end = rest_.find('"', end + 1)) {
      ExportParser after(rest_.substr(end + 1));
      if (after.take("}") || (after.take(",") && after.take("\""))) {
        const std::string_view string = rest_.substr(0, end);
        rest_.remove_prefix(end + 1);
        return string;
      }
    }
    rest_ = {};
    refuse("a closing quote");
  }

  /// `from_chars` knows every stream's spelling of infinity and NaN, down to "-nan(ind)".
  double parse_number() {
    if (take("true")) {
      return 1;
    }
    if (take("false")) {
      return 0;
    }
    double value = 0;
    const auto parsed = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (parsed.ec != std::errc()) {
      refuse("a number");
    }
    rest_.remove_prefix(static_cast<size_t>(parsed.ptr - rest_.data()));
    return value;
  }

  /// Where a size depends on data, a sentence that gives it comes before the values.
  std::optional<std::string_view> take_final_shape() {
    if (!take("Final shape is ")) {
      return std::nullopt;
    }
    const std::string_view dimensions = rest_.substr(0, rest_.find(' '));
    rest_.remove_prefix(dimensions.size());
    expect("reported by the output allocator.");
    return dimensions;
  }

  /// A raw byte may equal a space or a bracket, so the values are read by position.
  std::vector<double> parse_characters(int64_t count) {
    std::vector<double> values;
    while (std::ssize(values) < count) {
      const std::string_view before = values.empty() ? " " : ", ";
      if (!rest_.starts_with(before) || rest_.size() == before.size()) {
        refuse("one byte for each int8 value");
      }
      values.push_back(static_cast<int8_t>(rest_[before.size()]));
      rest_.remove_prefix(before.size() + 1);
    }
    expect("]");
    return values;
  }

  std::vector<double> parse_values() {
    std::vector<double> values;
    while (!take("]")) {
      if (!values.empty()) {
        expect(",");
      }
      values.push_back(parse_number());
    }
    return values;
  }

  bool take_key(std::string_view quoted_key) {
    if (!take(quoted_key)) {
      return false;
    }
    expect(":");
    return true;
  }

  NamedTensor parse_tensor(const std::set<std::string>& characters) {
    std::optional<std::string_view> name;
    std::optional<std::string_view> dimensions;
    std::optional<std::string_view> final_shape;
    std::optional<std::vector<double>> values;
    expect("{");
    while (!name || !dimensions || !values) {
      if (take_key("\"name\"")) {
        name = parse_string();
      } else if (take_key("\"dimensions\"")) {
        dimensions = parse_string();
      } else if (take_key("\"values\"")) {
        expect("[");
        if (name && dimensions && characters.contains(std::string(*name))) {
          values = parse_characters(element_count(parse_dimensions(*dimensions)));
        } else {
          final_shape = take_final_shape();
          values = parse_values();
        }
      } else {
        refuse("\"name\", \"dimensions\" and \"values\"");
      }
      take(",");
    }
    expect("}");
    return {std::string(*name), within(fmt::format("tensor '{}'", *name), [&] {
              return narrowest_tensor(parse_dimensions(final_shape.value_or(*dimensions)), *values);
            })};
  }

  std::string_view text_;
  std::string_view rest_;
};

/// Takes what follows the last dot off `text`.
std::string_view pop_extension(std::string_view& text) {
  const size_t dot = text.rfind('.');
  const std::string_view word = dot == std::string_view::npos ? text : text.substr(dot + 1);
  text = text.substr(0, dot == std::string_view::npos ? 0 : dot);
  return word;
}

}  // namespace

NamedTensors parse_trtexec_json(std::string_view text, const std::set<std::string>& characters) {
  return ExportParser(text).parse(characters);
}

NamedTensors read_trtexec_json(const std::string& path) {
  const MappedFile file(path);
  return within(path, [&] { return parse_trtexec_json(decode_text(file.text())); });
}

std::optional<RawBinding> parse_raw_binding(std::string_view file_name) {
  if (pop_extension(file_name) != "raw") {
    return std::nullopt;
  }
  RawBinding binding;
  const std::string type = lowercase(pop_extension(file_name));
  for (const TypeName& known : kTypeNames) {
    if (known.name == type) {
      binding.dtype = known.dtype;
    }
  }
  // From the right, since a tensor's name may hold dots, digits and the word "output".
  while (!file_name.empty()) {
    const std::string_view word = pop_extension(file_name);
    if (word == "input" || word == "output") {
      binding.is_input = word == "input";
      binding.name = file_name;
      return binding;
    }
    if (const std::optional<int64_t> size = parse_size(word)) {
      binding.shape.insert(binding.shape.begin(), *size);
    } else if (!word.empty()) {
      break;
    }
  }
  return std::nullopt;
}

NamedTensor read_raw_binding(const std::string& path) {
  const std::optional<RawBinding> binding = parse_raw_binding(name_of_path(path));
  if (!binding) {
    fail(ErrorKind::Malformed, "{} is not named as trtexec names a binding: y.output.1.3.fp32.raw",
         path);
  }
  if (binding->dtype == DType::Undefined) {
    fail(ErrorKind::Unsupported,
         "{}: plumb lacks this element type; expected fp32, fp16, bf16, "
         "int8, uint8, int32, int64 or bool",
         path);
  }
  if (binding->has_open_size()) {
    fail(ErrorKind::Unsupported,
         "{}: trtexec does not dump a tensor whose size depends on data as a raw file; use "
         "--exportOutput, with TensorRT 10.7 or later",
         path);
  }
  const MappedFile file(path);
  const int64_t needed = within(path, [&] { return element_count(binding->shape); }) *
                         static_cast<int64_t>(size_of(binding->dtype));
  if (std::ssize(file.bytes()) != needed) {
    fail(ErrorKind::Malformed,
         "{} has {}, but {} of shape {} takes {}; was it cut short, or is its format not chw?",
         path, counted(std::ssize(file.bytes()), "byte"), name_of(binding->dtype),
         to_string(binding->shape), with_commas(needed));
  }
  return {binding->name, copy_raw_elements(binding->dtype, binding->shape, file.bytes().data())};
}

}  // namespace plumb
