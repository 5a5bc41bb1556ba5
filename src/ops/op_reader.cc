#include "ops/op_reader.h"

#include <array>

#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

std::string_view kind_of(const AttributeValue& value) {
  constexpr std::array<std::string_view, std::variant_size_v<AttributeValue>> kKinds = {
      "an integer",         "a float",          "a string",         "a tensor", "a graph",
      "a list of integers", "a list of floats", "a list of strings"};
  return kKinds[value.index()];
}

}  // namespace

template <typename T>
std::optional<T> OpReader::find(std::string_view name) {
  asked_.emplace_back(name);
  const AttributeValue* value = spec_.attributes.find(name);
  if (value == nullptr) {
    return std::nullopt;
  }
  if (const T* typed = std::get_if<T>(value)) {
    return *typed;
  }
  fail(ErrorKind::Malformed, "attribute '{}' is {}, but must be {}", name, kind_of(*value),
       kind_of(T{}));
}

template std::optional<int64_t> OpReader::find(std::string_view);
template std::optional<float> OpReader::find(std::string_view);
template std::optional<std::string> OpReader::find(std::string_view);
template std::optional<Tensor> OpReader::find(std::string_view);
template std::optional<GraphPtr> OpReader::find(std::string_view);
template std::optional<std::vector<int64_t>> OpReader::find(std::string_view);
template std::optional<std::vector<float>> OpReader::find(std::string_view);
template std::optional<std::vector<std::string>> OpReader::find(std::string_view);

void OpReader::require_all_read() const {
  for (const Attribute& attribute : spec_.attributes) {
    if (std::find(asked_.begin(), asked_.end(), attribute.name) == asked_.end()) {
      fail(ErrorKind::Unsupported, "attribute '{}' of {} is not understood at opset {}",
           attribute.name, spec_.type, spec_.opset);
    }
  }
}

void OpReader::fail_as_missing(std::string_view name) {
  fail(ErrorKind::Malformed, "the required attribute '{}' is missing", name);
}

size_t OpReader::position_among(std::string_view name, const std::vector<std::string>& words) {
  const auto word = get<std::string>(name, words.front());
  const auto found = std::find(words.begin(), words.end(), word);
  if (found == words.end()) {
    fail(ErrorKind::Unsupported, "attribute '{}' is '{}', but must be one of: {}", name, word,
         join(words, ", "));
  }
  return static_cast<size_t>(found - words.begin());
}

}  // namespace plumb
