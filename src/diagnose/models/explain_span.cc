#include "diagnose/models/explain_span.h"

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "diagnose/models/describe_tensors.h"
#include "graph/data_flow.h"
#include "graph/spelling.h"
#include "ops/registry.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostEditedNodes = 32;
constexpr size_t kMostEditTrials = 200;

/// The span's result from the reference's inputs, with any edits. Absent if it cannot run.
Tensor rerun(const ModelPair& pair, const ModelSpan& span,
             const std::vector<NodeEdit>& edits = {}) {
  const OpRunner runner(pair.model(), pair.workspace().pool(), pair.workspace().weights());
  TensorValues values = pair.alignment().values;
  for (const NodeId id : span.nodes) {
    Node node = pair.model().node(id);
    for (const NodeEdit& edit : edits) {
      node.op = edit.node == node.name && edit.op ? edit.op : node.op;
      if (edit.node == node.name && edit.constant) {
        node.inputs[edit.input] = values.size();
        values.push_back(edit.constant);
      }
    }
    if (!try_node(node, values, runner)) {
      return {};
    }
  }
  return values[span.end];
}

/// Converters clamp to less than float16 holds, such as to 1e-7 and 10,000.
bool is_lost_in_half(const Tensor& expected, const Tensor& actual) {
  const auto side = [](double x) {
    return std::abs(x) < format_of(DType::Float16).smallest_normal ? -1
                                                                   : (std::abs(x) >= 1e4 ? 1 : 0);
  };
  const std::vector<double> wanted = expected.to_doubles();
  return std::equal(
      wanted.begin(), wanted.end(), actual.to_doubles().begin(), [&](double a, double b) {
        return side(a) == 0 ? std::abs(a - b) <= std::abs(a) / 128 : side(a) == side(b);
      });
}

class EditSearch {
 public:
  EditSearch(const ModelPair& pair, const ModelSpan& span)
      : pair_(pair),
        span_(span),
        model_(pair.model()),
        reference_(pair.reference()),
        theirs_(pair.reference_nodes(span)) {}

  std::optional<NodeEdit> run() && {
    if (span_.nodes.size() > kMostEditedNodes || theirs_.size() > 4 * kMostEditedNodes) {
      return std::nullopt;
    }
    for (const auto propose : {&EditSearch::try_attributes, &EditSearch::try_constants,
                               &EditSearch::try_numbers, &EditSearch::try_operator}) {
      for (const NodeId own : span_.nodes) {
        for (const NodeId other : theirs_) {
          if ((this->*propose)(model_.node(own), reference_.node(other))) {
            edit_.origin = &reference_.node(other);
            return std::move(edit_);
          }
        }
      }
    }
    return std::nullopt;
  }

 private:
  bool cures(NodeEdit edit) {
    // A span that rounds may pass for sound with any small change, so it has to gain too.
    constexpr double kLeastGainDb = 10;
    edit_ = std::move(edit);
    return ++trial_count_ <= kMostEditTrials &&
           db_with(pair_, span_, {edit_}) >=
               std::max(pair_.sound_db(span_), pair_.counterpart(span_).db + kLeastGainDb);
  }

  bool cures_with(const Node& node, const OpSpec& spec, std::string kind, std::string message) {
    OpPtr op;
    try {
      op = make_op(spec);
      checked_output_types(*op, model_.input_types(node));
    } catch (const Error&) {
      return false;  // That attribute does not go with the node's others.
    }
    return cures(
        {.node = node.name, .op = op, .kind = std::move(kind), .message = std::move(message)});
  }

  static std::string spelled(const Node& node, const std::string& attribute) {
    const AttributeValue* value = node.op->spec().attributes.find(attribute);
    return value != nullptr ? spell(*value) : "the default";
  }

  /// Each attribute that differs and then, if no one is enough, all of them.
  bool try_attributes(const Node& own, const Node& other) {
    if (own.op->type() != other.op->type() || own.op->spec().domain != other.op->spec().domain) {
      return false;
    }
    std::set<std::string> names;
    for (const Node* node : {&own, &other}) {
      for (const Attribute& attribute : node->op->spec().attributes) {
        if (spelled(own, attribute.name) != spelled(other, attribute.name)) {
          names.insert(attribute.name);
        }
      }
    }
    const auto cured_by = [&](const std::set<std::string>& changed) {
      OpSpec spec = own.op->spec();
      std::vector<std::string> sentences;
      for (const std::string& name : changed) {
        const AttributeValue* theirs = other.op->spec().attributes.find(name);
        theirs != nullptr ? spec.attributes.set(name, *theirs) : spec.attributes.erase(name);
        sentences.push_back(fmt::format("Its '{}' is {}, and the reference's is {}.", name,
                                        spelled(own, name), spelled(other, name)));
      }
      return cures_with(own, spec, spec.type + " " + *changed.begin(), join(sentences, " "));
    };
    return std::any_of(names.begin(), names.end(),
                       [&](const std::string& name) { return cured_by({name}); }) ||
           (names.size() > 1 && cured_by(names));
  }

  /// Also one that is computed from others, as dequantized weights are.
  Tensor own_constant(const Node& node, size_t input) const {
    const ValueId id = node.inputs[input];
    const bool is_weights =
        id != kNone && !pair_.alignment().is_data[id] && is_float(model_.value(id).dtype);
    return is_weights ? pair_.alignment().values[id] : model_.constant(id);
  }

  bool is_stored(ValueId id) const {
    const NodeId producer = id == kNone ? kNone : model_.producer(id);
    return producer == kNone ? id == kNone || model_.constant(id)
                             : std::ranges::all_of(model_.node(producer).inputs,
                                                   [&](ValueId each) { return is_stored(each); });
  }

  bool try_constant(const Node& own, size_t input, const Tensor& wanted) {
    const Tensor actual = own_constant(own, input);
    if (!cures({.node = own.name, .input = input, .constant = wanted.converted(actual.dtype())})) {
      return false;
    }
    const std::string& name = model_.value(own.inputs[input]).name;
    const bool is_weights = is_layer(own) && input == LayerTraits::kWeights;
    constexpr int64_t kMostSpelled = 8;
    const std::string account =
        actual.size() > kMostSpelled ? describe_weights(wanted, actual) : "";
    edit_.kind = fmt::format("{} input {} {}", own.op->type(), input,
                             account.starts_with("They") ? account : "");
    edit_.message =
        account.empty()
            ? fmt::format("Its constant '{}' is {}, where the reference has {}.", name,
                          spell(actual), spell(wanted))
            : fmt::format("{} '{}' are not the reference's. {}",
                          is_weights ? "Its weights" : "The values of its constant", name, account);
    edit_.is_lost_in_half = is_lost_in_half(wanted, actual);
    edit_.may_hold_sizes = !is_float(actual.dtype()) || !is_stored(own.inputs[input]);
    return true;
  }

  /// The reference's constants may lie in another layout, and at another node, as a bias does.
  bool try_constants(const Node& own, const Node& other) {
    for (size_t input = 0; input < own.inputs.size(); ++input) {
      const Tensor actual = own_constant(own, input);
      for (const ValueId id : actual ? other.inputs : ValueIds()) {
        const Tensor& theirs = reference_.constant(id);
        if (!theirs || is_float(theirs.dtype()) != is_float(actual.dtype())) {
          continue;
        }
        for (const AxisMap& map : axis_maps(theirs.shape(), actual.shape())) {
          const Tensor wanted = map.apply(theirs);
          if (wanted.to_doubles() != actual.to_doubles() && try_constant(own, input, wanted)) {
            return true;
          }
        }
      }
    }
    return false;
  }

  /// A number that is an attribute on one side and a constant on the other, as the epsilon of a
  /// norm is where only one of them spells it out.
  bool try_numbers(const Node& own, const Node& other) {
    for (const Attribute& attribute : other.op->spec().attributes) {
      const float* number = std::get_if<float>(&attribute.value);
      for (size_t input = 0; number != nullptr && input < own.inputs.size(); ++input) {
        const Tensor actual = own_constant(own, input);
        if (actual.size() == 1 && is_float(actual.dtype()) &&
            try_constant(own, input, Tensor::scalar(*number).reshaped(actual.shape()))) {
          return true;
        }
      }
    }
    for (const Attribute& attribute : own.op->spec().attributes) {
      for (const ValueId id :
           std::holds_alternative<float>(attribute.value) ? other.inputs : ValueIds()) {
        const Tensor& number = reference_.constant(id);
        OpSpec spec = own.op->spec();
        spec.attributes.set(attribute.name,
                            number.size() == 1 ? static_cast<float>(number.to_double()) : 0.0F);
        if (number.size() == 1 && is_float(number.dtype()) &&
            cures_with(own, spec, spec.type + " " + attribute.name,
                       fmt::format("Its '{}' is {}, where the reference has {}.", attribute.name,
                                   spell(attribute.value), spell(number)))) {
          return true;
        }
      }
    }
    return false;
  }

  /// Inside a formula that is spelled in another way, an unrelated operator may happen to cure it.
  bool try_operator(const Node& own, const Node& other) {
    const std::string& type = own.op->type();
    const bool is_in_its_place = own.outputs.front() == span_.end ||
                                 span_.nodes.size() == list_nodes(reference_, theirs_).size();
    return is_in_its_place && type != other.op->type() &&
           other.op->output_count() == own.outputs.size() &&
           cures_with(own, other.op->spec(), type,
                      fmt::format("It is {}, where the reference has {}.", type, other.op->type()));
  }

  const ModelPair& pair_;
  const ModelSpan& span_;
  const Graph& model_;
  const Graph& reference_;
  std::vector<NodeId> theirs_;
  NodeEdit edit_;
  size_t trial_count_ = 0;
};

}  // namespace

double db_with(const ModelPair& pair, const ModelSpan& span, const std::vector<NodeEdit>& edits) {
  const Tensor result = rerun(pair, span, edits);
  return result ? pair.alignment().reference.db_of(result, pair.counterpart(span)) : kBrokenDb;
}

std::optional<NodeEdit> find_node_edit(const ModelPair& pair, const ModelSpan& span) {
  return EditSearch(pair, span).run();
}

std::string describe_misplaced_output(const ModelPair& pair, const ModelSpan& span) {
  const ReferenceRun& run = pair.alignment().reference;
  const Tensor actual = pair.model().is_output(span.end) ? rerun(pair, span) : Tensor();
  for (const ValueId id : actual ? pair.reference().outputs() : ValueIds()) {
    const size_t position = run.position_of(id);
    if (position != kNone && position != pair.counterpart(span).position &&
        run.compare(actual, position).db >= pair.sound_db(span)) {
      return fmt::format(
          "The output '{}' holds the reference's '{}'. Outputs are paired by name, or else in "
          "order.",
          pair.model().value(span.end).name, run[position].name);
    }
  }
  return "";
}

std::string describe_result(const ModelPair& pair, const ModelSpan& span) {
  const Tensor actual = rerun(pair, span);
  const Tensor expected = pair.counterpart(span).in_model_form(pair.expected(span).values);
  if (!actual) {
    return "It cannot run on the reference's tensors.";
  }
  if (actual.shape() != expected.shape()) {
    return fmt::format("Its result is {}, and the reference's is {}.", to_string(actual.shape()),
                       to_string(expected.shape()));
  }
  return is_float(actual.dtype())
             ? account_of(expected, actual, {"the reference's result", "its result"})
             : "";
}

std::vector<std::string> list_nodes(const Graph& graph, const std::vector<NodeId>& nodes) {
  constexpr size_t kMostListed = 24;
  const std::vector<bool> is_data = depends_on_data(graph);
  std::vector<std::string> lines;
  for (const NodeId id : nodes) {
    const Node& node = graph.node(id);
    std::vector<std::string> parts = {node.op->type()};
    for (const Attribute& attribute : node.op->spec().attributes) {
      parts.push_back(fmt::format("{} {}", attribute.name, spell(attribute.value)));
    }
    for (const ValueId input : node.inputs) {
      if (graph.constant(input)) {
        parts.push_back(spell(graph.constant(input)));
      }
    }
    if (is_data[node.outputs.front()]) {
      lines.push_back(fmt::format("{}: {}", node.name, join(parts, ", ")));
    }
  }
  if (lines.size() > kMostListed) {
    lines[kMostListed - 1] = fmt::format("and {} more", lines.size() - kMostListed + 1);
    lines.resize(kMostListed);
  }
  return lines;
}

}  // namespace plumb
