#include "graph/decoder_bindings.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "graph/match.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

using Words = std::vector<std::string>;

Words words_of(const std::string& name) {
  return split(lowercase(name), "._/:- ");
}

bool has_any(const Words& words, std::initializer_list<std::string_view> wanted) {
  return std::find_first_of(words.begin(), words.end(), wanted.begin(), wanted.end()) !=
         words.end();
}

bool is_named_as_cache(const Value& value) {
  return is_float(value.dtype) && has_any(words_of(value.name), {"past", "present", "cache"});
}

/// What "past_key_values.3.key" has in common with "present.3.key".
Words cache_identity(const std::string& name) {
  Words words = words_of(replaced(replaced(lowercase(name), "key_values", ""), "key_value", ""));
  std::erase_if(words, [](const std::string& word) {
    return has_any({word}, {"past", "present", "in", "input", "out", "output", "new", "next"});
  });
  return words;
}

/// The output that is an input followed by more, whatever the two are called.
ValueId extension_of(const Graph& graph, ValueId input) {
  for (const NodeId reader : graph.consumers(input)) {
    const NodeMatch concat = NodeMatch(graph, reader).is("Concat");
    if (concat.input(0) == input && graph.is_output(concat->outputs.front())) {
      return concat->outputs.front();
    }
  }
  return kNone;
}

class DecoderFinder {
 public:
  explicit DecoderFinder(const Graph& graph) : graph_(graph) {
    for (const ValueId id : graph.inputs()) {
      found_.inputs.push_back(graph.value(id));
    }
    found_.tokens = input_named({"decoder_input_ids", "input_ids", "tokens", "ids"});
    pair_caches();
    if (!found_.caches.empty()) {
      find_roles();
    }
  }

  bool has_past() const { return has_past_ || (!found_.caches.empty() && found_.tokens != kNone); }
  const DecoderBindings& found() const { return found_; }

  /// Empty for a decoder.
  std::string obstacle() const {
    if (!unpaired_.empty()) {
      return fmt::format(
          "these tensors of its cache have no partner: {}. Each past input needs a present output "
          "that is named alike; of Optimum's files, take model.onnx or decoder_model_merged.onnx",
          listed(unpaired_));
    }
    if (found_.caches.empty()) {
      return "it has no past inputs with present outputs; export it with its cache";
    }
    if (!shapeless_.empty()) {
      return fmt::format(
          "the shape of an empty cache does not follow from {}; export it with only the batch and "
          "the length open",
          listed(shapeless_, 2));
    }
    const auto grows = [](const CachePair& pair) { return pair.kind == CachePair::Kind::Growing; };
    if (std::none_of(found_.caches.begin(), found_.caches.end(), grows)) {
      return "no tensor of its cache has an open length; export it with a cache that grows";
    }
    return found_.tokens == kNone ? "it has no integer input called 'input_ids'" : "";
  }

 private:
  size_t input_named(std::initializer_list<std::string_view> names,
                     bool may_be_float = false) const {
    for (const std::string_view name : names) {
      for (size_t i = 0; i < found_.inputs.size(); ++i) {
        const Value& input = found_.inputs[i];
        if (lowercase(input.name) == name && (may_be_float || !is_float(input.dtype))) {
          return i;
        }
      }
    }
    return kNone;
  }

  /// Outputs come first. Other values count too, since the user may have chosen other outputs.
  std::map<Words, ValueId> presents_by_identity() const {
    std::map<Words, ValueId> presents;
    for (const ValueId id : graph_.outputs()) {
      if (is_named_as_cache(graph_.value(id))) {
        presents.emplace(cache_identity(graph_.value(id).name), id);
      }
    }
    for (ValueId id = 0; id < graph_.values().size(); ++id) {
      if (const std::string& name = graph_.value(id).name; name.starts_with("present")) {
        presents.emplace(cache_identity(name), id);
      }
    }
    return presents;
  }

  void pair_caches() {
    const std::map<Words, ValueId> presents = presents_by_identity();
    for (size_t i = 0; i < found_.inputs.size(); ++i) {
      const Value& input = found_.inputs[i];
      const bool is_named = is_named_as_cache(input);
      has_past_ = has_past_ || (is_named && has_any(words_of(input.name), {"past"}));
      const auto partner = is_named ? presents.find(cache_identity(input.name)) : presents.end();
      const ValueId present = partner != presents.end() ? partner->second
                              : is_float(input.dtype)   ? extension_of(graph_, graph_.inputs()[i])
                                                        : kNone;
      if (present != kNone) {
        add_pair(i, present);
      } else if (is_named) {
        unpaired_.push_back(fmt::format("input '{}'", input.name));
      }
    }
    for (const ValueId id : graph_.outputs()) {
      const auto has_it = [id](const CachePair& pair) { return pair.present == id; };
      // A model without a past input for some keys works them out again at each step.
      if ((!unpaired_.empty() || found_.caches.empty()) && is_named_as_cache(graph_.value(id)) &&
          std::none_of(found_.caches.begin(), found_.caches.end(), has_it)) {
        unpaired_.push_back(fmt::format("output '{}'", graph_.value(id).name));
      }
    }
  }

  void add_pair(size_t past, ValueId present) {
    const Value& input = found_.inputs[past];
    const DeclaredShape shape = input.declared.value_or(DeclaredShape());
    std::vector<size_t> open;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!shape[axis].is_fixed()) {
        open.push_back(axis);
      }
    }
    CachePair pair{past, present};
    // Some exports stack keys and values on an axis before the batch.
    const size_t batch_axis = shape.size() == 5 && shape[0].size == 2 ? 1 : 0;
    if (!open.empty() && open.front() == batch_axis) {
      pair.batch_axis = batch_axis;
      open.erase(open.begin());
    }
    pair.length_axis = open.empty() ? kNone : open.front();
    if (open.empty()) {
      pair.kind = CachePair::Kind::Recurrent;
    }
    if (has_any(words_of(input.name), {"encoder", "cross"})) {
      pair.kind = CachePair::Kind::Cross;
    }
    if (!input.declared || open.size() > 1) {
      shapeless_.push_back(
          fmt::format("'{}' ({})", input.name, input.declared ? to_string(shape) : "any shape"));
    }
    found_.caches.push_back(pair);
  }

  void find_roles() {
    // Where the tokens are called the decoder's, the plain mask is the encoder's.
    const bool is_prefixed = input_named({"decoder_input_ids"}) != kNone;
    found_.mask = input_named({is_prefixed ? "decoder_attention_mask" : "attention_mask"}, true);
    if (found_.mask != kNone && found_.inputs[found_.mask].declared &&
        found_.inputs[found_.mask].declared->size() != 2) {
      found_.mask = kNone;  // It is added to the scores, in a way that only its user knows.
    }
    found_.takes_left_padding =
        found_.mask != kNone && std::ranges::none_of(graph_.nodes(), [](const Node& node) {
          return node.op->type() == "GroupQueryAttention";
        });
    found_.encoder_states = input_named({"encoder_hidden_states", "encoder_outputs"}, true);
    if (found_.encoder_states != kNone) {
      found_.encoder_mask =
          input_named({"encoder_attention_mask", is_prefixed ? "attention_mask" : ""}, true);
    }
    found_.positions = input_named({"position_ids", "decoder_position_ids"});
    found_.cache_positions = input_named({"cache_position"});
    found_.cache_flag = input_named({"use_cache_branch"});
    if (const size_t types = input_named({"token_type_ids"}); types != kNone) {
      found_.by_token.push_back(types);
    }
    find_logits();
  }

  void find_logits() {
    for (const ValueId id : graph_.outputs()) {
      const Value& output = graph_.value(id);
      const auto has_it = [id](const CachePair& pair) { return pair.present == id; };
      const bool may_be = is_float(output.dtype) && !is_named_as_cache(output) &&
                          std::none_of(found_.caches.begin(), found_.caches.end(), has_it) &&
                          !has_any(words_of(output.name), {"hidden", "attentions"});
      if (may_be && (found_.logits == kNone || output.name == "logits")) {
        found_.logits = id;
      }
    }
  }

  const Graph& graph_;
  DecoderBindings found_;
  bool has_past_ = false;
  std::vector<std::string> unpaired_;
  std::vector<std::string> shapeless_;
};

}  // namespace

bool DecoderBindings::supplies(size_t input) const {
  return input == mask || input == positions || input == cache_positions || input == cache_flag ||
         input == encoder_mask ||
         std::any_of(caches.begin(), caches.end(),
                     [&](const CachePair& pair) { return pair.past == input; });
}

std::optional<DecoderBindings> find_decoder(const Graph& graph) {
  const DecoderFinder finder(graph);
  return finder.obstacle().empty() ? std::optional(finder.found()) : std::nullopt;
}

DecoderBindings require_decoder(const Graph& graph) {
  const DecoderFinder finder(graph);
  std::string obstacle = finder.obstacle();
  if (obstacle.empty() && finder.found().logits == kNone) {
    obstacle = "none of its outputs is logits; export it with its language-model head";
  }
  if (!obstacle.empty()) {
    fail(ErrorKind::Unsupported, "the model cannot generate, since {}", obstacle);
  }
  return finder.found();
}

std::string why_no_decoder(const Graph& graph) {
  const DecoderFinder finder(graph);
  return finder.has_past() ? finder.obstacle() : "";
}

}  // namespace plumb
