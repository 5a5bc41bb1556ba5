#include "data/random_samples.h"

#include <random>
#include <unordered_map>
#include <unordered_set>

#include "data/decoder_inputs.h"
#include "ops/trace.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr int64_t kDefaultSide = 224;
constexpr int64_t kDefaultLength = 32;

/// How to make up one input.
struct Recipe {
  enum class Fill : uint8_t { Fractions, Integers, Ones, Positions };

  DType dtype = DType::Undefined;
  Shape shape;
  Fill fill = Fill::Fractions;
  int64_t limit = 2;  ///< Integers are below it.
};

bool mentions(const std::string& name, std::string_view word) {
  return lowercase(name).find(word) != std::string::npos;
}

/// The size of the smallest constant table that `input` indexes, perhaps after being reshaped.
std::optional<int64_t> smallest_table(const Graph& graph, ValueId input) {
  std::optional<int64_t> smallest;
  std::unordered_set<ValueId> indices = {input};
  for (const Node& node : graph.nodes()) {
    const Role role = node.op->traits().role;
    const bool keeps_values =
        role == Role::Rearranges || role == Role::Picks || node.op->is("Cast");
    if (keeps_values && !node.inputs.empty() && indices.contains(node.inputs[0])) {
      indices.insert(node.outputs.begin(), node.outputs.end());
    }
    if (!node.op->is("Gather") || node.inputs.size() != 2 || !indices.contains(node.inputs[1])) {
      continue;
    }
    const Shape& table = graph.constant(node.inputs[0]).shape();
    const AttributeValue* axis = node.op->spec().attributes.find("axis");
    const int64_t* chosen = axis == nullptr ? nullptr : std::get_if<int64_t>(axis);
    if (!table.empty()) {
      const int64_t rows = table[resolve_axis(chosen == nullptr ? 0 : *chosen, table.size())];
      smallest = std::min(rows, smallest.value_or(rows));
    }
  }
  return smallest;
}

Recipe recipe_for(const Graph& graph, ValueId id, const InputSpec& input, Shape shape) {
  Recipe recipe{input.dtype, std::move(shape)};
  if (mentions(input.name, "mask")) {
    recipe.fill = Recipe::Fill::Ones;
  } else if (!is_float(input.dtype)) {
    const std::optional<int64_t> table = smallest_table(graph, id);
    const bool counts = mentions(input.name, "position") && !recipe.shape.empty();
    // A scalar is likely a length, a count or a flag, so use 1: with 0 the work would be skipped.
    const bool is_setting = !table && element_count(recipe.shape) == 1;
    recipe.fill = counts ? Recipe::Fill::Positions
                         : (is_setting ? Recipe::Fill::Ones : Recipe::Fill::Integers);
    const int64_t widest = input.dtype == DType::UInt8 ? 256 : 128;
    const bool is_byte = size_of(input.dtype) == 1;
    recipe.limit = table.value_or(counts ? recipe.shape.back() : (is_byte ? widest : 2));
    if (size_of(input.dtype) <= 2) {
      recipe.limit = std::min(recipe.limit, input.dtype == DType::Bool ? 2 : widest);
    }
    recipe.limit = std::max<int64_t>(recipe.limit, 1);
  }
  return recipe;
}

int64_t default_size(const DeclaredShape& shape, size_t axis) {
  const std::string& symbol = shape[axis].symbol;
  if (mentions(symbol, "batch") || (axis == 0 && shape.size() > 1 && !mentions(symbol, "seq"))) {
    return 1;
  }
  if (mentions(symbol, "channel")) {
    return 3;
  }
  const auto is_few = [](const Dim& dim) { return dim.size == 1 || dim.size == 3; };
  const bool is_image = shape.size() == 4 && (is_few(shape[1]) || is_few(shape[3]) ||
                                              mentions(shape[1].symbol, "channel"));
  return is_image ? kDefaultSide : kDefaultLength;
}

Shape chosen_shape(const InputSpec& input, std::unordered_map<std::string, int64_t>& symbols) {
  if (!input.shape) {
    fail(ErrorKind::Usage,
         "the model gives no shape for input '{}'; add <<input PATH>> or <<shape {}>>", input.name,
         shell_word(input.name + "=SIZES"));
  }
  Shape shape;
  for (const Dim& dim : *input.shape) {
    const int64_t size = dim.is_fixed() ? dim.size : default_size(*input.shape, shape.size());
    const bool is_shared = !dim.is_fixed() && !dim.symbol.empty();
    shape.push_back(is_shared ? symbols.emplace(dim.symbol, size).first->second : size);
  }
  within(describe(input), [&] { return require_within(input.limits, input.dtype, shape); });
  return shape;
}

// The generator's bits are used directly, because std's distributions differ between libraries.
Tensor make_up(const Recipe& recipe, std::mt19937& random) {
  if (recipe.fill == Recipe::Fill::Fractions) {
    Tensor tensor = Tensor::uninitialized(DType::Float32, recipe.shape);
    for (float& value : tensor.mutable_values<float>()) {
      value = static_cast<float>(random() >> 8U) * 0x1p-24F;
    }
    return tensor.converted(recipe.dtype);
  }
  Tensor tensor = Tensor::uninitialized(DType::Int64, recipe.shape);
  int64_t index = 0;
  for (int64_t& value : tensor.mutable_values<int64_t>()) {
    if (recipe.fill == Recipe::Fill::Positions) {
      value = index++ % recipe.shape.back() % recipe.limit;
    } else {
      value = recipe.fill == Recipe::Fill::Ones ? 1 : static_cast<int64_t>(random()) % recipe.limit;
    }
  }
  return tensor.converted(recipe.dtype);
}

class RandomSamples final : public OpenedSamples {
 public:
  RandomSamples(const Graph& graph, const std::vector<InputSpec>& inputs, size_t count)
      : count_(std::max<size_t>(count, 1)), decoder_(find_decoder(graph)) {
    std::unordered_map<std::string, int64_t> symbols;
    std::vector<std::string> assumed;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const InputSpec& input = inputs[i];
      const auto is_open = [](const Dim& dim) { return !dim.is_fixed(); };
      // A cache is made up only if the user has given it a length.
      if (input.is_optional && (!is_float(input.dtype) || !input.shape ||
                                std::any_of(input.shape->begin(), input.shape->end(), is_open))) {
        recipes_.emplace_back();
        continue;
      }
      recipes_.push_back(recipe_for(graph, graph.inputs()[i], input, chosen_shape(input, symbols)));
      if (std::any_of(input.shape->begin(), input.shape->end(), is_open)) {
        assumed.push_back(shell_word(input.name + "=" + to_string(recipes_.back().shape)));
      }
    }
    if (!assumed.empty()) {
      notes_.push_back(
          fmt::format("open sizes were taken as {}; <<shape>> chooses others", listed(assumed, 4)));
    }
  }

  size_t size() const override { return count_; }
  bool is_random() const override { return true; }
  std::vector<std::string> notes() const override { return notes_; }
  std::string name(size_t index) const override { return fmt::format("random_{}", index); }
  std::vector<std::string> files() const override { return {}; }

  Sample load(size_t index) const override {
    Sample sample{.name = name(index), .origin = fmt::format("random sample {}", index)};
    std::mt19937 random(index);
    for (const Recipe& recipe : recipes_) {
      sample.inputs.push_back(recipe.dtype == DType::Undefined ? Tensor()
                                                               : make_up(recipe, random));
    }
    if (decoder_) {
      sample.inputs = complete_inputs(*decoder_, sample.inputs);
    }
    return sample;
  }

 private:
  size_t count_;
  std::optional<DecoderBindings> decoder_;
  std::vector<Recipe> recipes_;
  std::vector<std::string> notes_;
};

}  // namespace

std::unique_ptr<OpenedSamples> random_samples(const Graph& graph,
                                              const std::vector<InputSpec>& inputs, size_t count) {
  return std::make_unique<RandomSamples>(graph, inputs, count);
}

}  // namespace plumb
