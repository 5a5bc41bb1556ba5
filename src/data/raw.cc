#include "data/raw.h"

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"
#include "tensor/low_bit_tensors.h"

namespace plumb {
namespace {

/// Open sizes are never deduced from the file's length: float32 data for a float16 input would
/// pass for a batch of two.
Shape raw_shape(const InputSpec& input) {
  Shape shape;
  for (const Dim& dim : input.shape.value_or(DeclaredShape())) {
    const bool is_batch = shape.empty() && input.shape->size() > 1;
    shape.push_back(!dim.is_fixed() && is_batch ? 1 : dim.size);
  }
  if (!input.shape || std::any_of(shape.begin(), shape.end(), [](int64_t n) { return n < 0; })) {
    fail(ErrorKind::Usage, "a raw file does not say its shape, nor does {}; add <<shape {}>>",
         describe(input), shell_word(input.name + "=SIZES"));
  }
  return shape;
}

/// The type that people most often use at this width.
std::string_view usual_type(int64_t width, bool is_float) {
  switch (width) {
    case 1:
      return "uint8";
    case 2:
      return is_float ? "float16" : "int16";
    case 4:
      return is_float ? "float32" : "int32";
    case 8:
      return is_float ? "float64" : "int64";
    default:
      return "";
  }
}

std::string ratio_in_words(int64_t found, int64_t expected) {
  if (found > expected) {
    return found == 2 * expected ? "twice" : fmt::format("{} times", found / expected);
  }
  return expected == 2 * found ? "half" : fmt::format("1/{} of", expected / found);
}

std::string likely_reason(std::string_view content, const InputSpec& input, int64_t elements) {
  const int64_t found = std::ssize(content);
  const auto expected = static_cast<int64_t>(packed_size(input.dtype, elements));
  if (found == 0 || elements == 0) {
    return found == 0 ? "it is empty" : "that shape has no elements";
  }
  if (content.substr(0, 256).find_first_not_of("0123456789+-.eE,; \t\r\n") == std::string::npos) {
    return "it looks like numbers written as text; save them with numpy.save";
  }
  if (is_4_bit(input.dtype) && found == elements) {
    return "it has a byte for each element, but 4-bit ones are packed two to a byte";
  }
  std::vector<std::string> guesses;
  const std::string_view type =
      usual_type(found / elements, input.dtype == DType::UInt8 || !is_integer(input.dtype));
  if (found % elements == 0 && !type.empty()) {
    guesses.push_back(fmt::format("{} data for {} {} input", type,
                                  name_of(input.dtype).starts_with('i') ? "an" : "a",
                                  name_of(input.dtype)));
  }
  if (found % expected == 0) {
    guesses.push_back(fmt::format("{} samples in one file", found / expected));
  }
  if (found == 3 * expected || expected == 3 * found) {
    guesses.emplace_back(found > expected ? "colour for grey" : "grey for colour");
  }
  if (!guesses.empty()) {
    return fmt::format("{} the size: {}?", ratio_in_words(found, expected), join(guesses, ", or "));
  }
  return found > expected ? fmt::format("{} too many: a header, padded rows or another shape?",
                                        counted(found - expected, "byte"))
                          : fmt::format("{} too few: cut short, or another shape?",
                                        counted(expected - found, "byte"));
}

}  // namespace

Tensor copy_raw_elements(DType dtype, const Shape& shape, const std::byte* elements) {
  if (is_4_bit(dtype)) {
    return unpack_nibbles({elements, packed_size(dtype, element_count(shape))}, dtype, shape);
  }
  // Converting from uint8 turns every nonzero byte into the 1 that a bool must hold.
  const DType stored = dtype == DType::Bool ? DType::UInt8 : dtype;
  return Tensor::borrow(stored, shape, elements).clone().converted(dtype);
}

Tensor read_raw(const std::string& path, const InputSpec& input) {
  const MappedFile file(path);
  const Shape shape = within(path, [&] { return raw_shape(input); });
  const int64_t elements = element_count(shape);
  const auto expected = static_cast<int64_t>(packed_size(input.dtype, elements));
  if (std::ssize(file.bytes()) != expected) {
    fail(ErrorKind::BadShape,
         "{}, read as a raw file, has {}, but input '{}' ({}, {}) takes {}; {}", path,
         counted(std::ssize(file.bytes()), "byte"), input.name, name_of(input.dtype),
         to_string(shape), with_commas(expected), likely_reason(file.text(), input, elements));
  }
  return copy_raw_elements(input.dtype, shape, file.bytes().data());
}

}  // namespace plumb
