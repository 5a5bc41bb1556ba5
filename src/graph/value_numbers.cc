#include "graph/value_numbers.h"

#include <utility>

namespace plumb {
namespace {

/// Constants up to this size are identified by content and not by address, since each lowering
/// creates new copies of them.
constexpr size_t kSmallBytes = 16384;

// These serialize values with length prefixes, so that different values never give the same text.

template <typename T>
void append(std::string& text, const T& value) {
  text.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

void append(std::string& text, const std::string& word) {
  append(text, word.size());
  text += word;
}

template <typename T>
void append(std::string& text, const std::vector<T>& list) {
  append(text, list.size());
  for (const T& item : list) {
    append(text, item);
  }
}

}  // namespace

size_t ValueNumbers::number_of(std::string description, const std::shared_ptr<const void>& owner) {
  const auto known = before_.find(description);
  const bool is_new = known == before_.end() || (owner && known->second.owner.expired());
  const size_t number = is_new ? next_++ : known->second.number;
  return now_.try_emplace(std::move(description), Entry{number, owner}).first->second.number;
}

size_t ValueNumbers::number_of(const Tensor& constant) {
  std::string text = "constant";
  append(text, constant.dtype());
  append(text, constant.shape());
  if (constant.byte_size() <= kSmallBytes) {
    text.append(reinterpret_cast<const char*>(constant.data()), constant.byte_size());
    return number_of(std::move(text));
  }
  append(text, constant.address());
  return constant.owner() ? number_of(std::move(text), constant.owner()) : next_++;
}

std::string ValueNumbers::describe(const OpSpec& spec) {
  std::string text = "node";
  append(text, spec.type);
  append(text, spec.domain);
  append(text, spec.opset);
  append(text, spec.accumulator);
  append(text, spec.arithmetic);
  append(text, spec.output_count);
  for (const Attribute& attribute : spec.attributes) {
    append(text, attribute.name);
    append(text, attribute.value.index());
    std::visit(
        [&]<typename T>(const T& value) {
          if constexpr (std::is_same_v<T, Tensor>) {
            append(text, number_of(value));
          } else if constexpr (std::is_same_v<T, GraphPtr>) {
            append(text, next_++);  // bodies are not compared
          } else {
            append(text, value);
          }
        },
        attribute.value);
  }
  return text;
}

std::vector<size_t> ValueNumbers::of(const Graph& graph) {
  std::vector<size_t> numbers(graph.values().size(), kNone);
  for (size_t position = 0; position < graph.inputs().size(); ++position) {
    const Value& input = graph.value(graph.inputs()[position]);
    std::string text = "input";
    append(text, position);
    append(text, input.name);
    append(text, input.dtype);
    numbers[graph.inputs()[position]] = number_of(std::move(text));
  }
  for (const Node& node : graph.nodes()) {
    std::vector<size_t> inputs;
    for (const ValueId id : node.inputs) {
      if (id != kNone && numbers[id] == kNone) {
        numbers[id] = number_of(graph.constant(id));
      }
      inputs.push_back(id == kNone ? kNone : numbers[id]);
    }
    std::string text = describe(node.op->spec());
    append(text, inputs);
    for (const ValueId output : node.outputs) {
      text += '+';
      numbers[output] = number_of(text);
    }
  }
  before_ = std::exchange(now_, {});
  return numbers;
}

}  // namespace plumb
