#include "diagnose/runtimes/failure.h"

#include <algorithm>
#include <cctype>

#include "diagnose/runtimes/miscompute.h"
#include "ops/registry.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr int kOldOpset = 11;
/// A shorter name would turn up in any message by chance.
constexpr size_t kShortestQuotedName = 3;

bool mentions(std::string_view message, const std::string& name) {
  const auto is_in_word = [&](size_t at) {
    return at < message.size() &&
           (std::isalnum(static_cast<unsigned char>(message[at])) != 0 || message[at] == '_');
  };
  for (size_t at = message.find(name); at != std::string::npos; at = message.find(name, at + 1)) {
    if (!is_in_word(at - 1) && !is_in_word(at + name.size())) {
      return true;
    }
  }
  return false;
}

/// The step that the runtime's message names, or kNone.
NodeId step_named_in(const Bisection& bisection, const Piece& within, std::string_view message) {
  NodeId named = kNone;
  size_t longest = kShortestQuotedName - 1;
  for (const NodeId step : within) {
    for (const NodeId id : bisection.steps().nodes_of({step})) {
      const std::string& name = bisection.graph().node(id).name;
      if (name.size() > longest && mentions(message, name)) {
        named = step;
        longest = name.size();
      }
    }
  }
  return named;
}

std::optional<RuntimeFailure> try_one_addition(const Bisection& bisection, int opset) {
  if (!bisection.session().reads_onnx()) {
    return std::nullopt;
  }
  Graph graph(opset);
  const ValueId x = graph.add_value({"x", DType::Float32, DeclaredShape{{1}, {1}, {2}, {2}}});
  const ValueId y = graph.add_value({"y", DType::Float32});
  graph.add_node({"add", make_op({.type = "Add", .opset = opset}), {x, x}, {y}});
  graph.set_inputs({x});
  graph.set_outputs({y});
  return try_graph(std::move(graph), nullptr, {Tensor(DType::Float32, {1, 1, 2, 2})},
                   bisection.session(), bisection.workspace())
      .failure;
}

RuntimeFault fault_of_file(const Bisection& bisection, const RuntimeFailure& failure,
                           std::string_view evidence, std::string remedy) {
  const Graph& graph = bisection.graph();
  return {.finding = {.cause = Cause::RuntimeFailure,
                      .node = graph.nodes().empty() ? "" : graph.node(0).name,
                      .detail = "the whole model",
                      .message = fmt::format("{} {}. {}{}", capitalized(bisection.session().name()),
                                             failure.what, evidence, quote_message(failure)),
                      .remedy = std::move(remedy),
                      .sample = bisection.sample().origin},
          .symptom = {.failure = failure.what}};
}

/// Tries a model of a single Add. Returns a fault if the runtime rejects the model's opset, and
/// throws if it runs nothing at all.
std::optional<RuntimeFault> check_basics(const Bisection& bisection,
                                         const RuntimeFailure& failure) {
  const int opset = bisection.graph().opset();
  const std::optional<RuntimeFailure> simple =
      try_one_addition(bisection, std::max(opset, kOldOpset));
  if (!simple) {
    return std::nullopt;
  }
  if (opset <= kOldOpset || try_one_addition(bisection, kOldOpset)) {
    fail(ErrorKind::Usage,
         "{} {} even on a model of one Add, so the fault lies in how it is run. {}{}",
         bisection.session().name(), simple->what, bisection.session().advice_on_calling(),
         quote_message(*simple));
  }
  return fault_of_file(
      bisection, failure,
      fmt::format("It fails on a single Add in opset {} too, and runs it in opset {}.", opset,
                  kOldOpset),
      "Export the model with an earlier opset, or use a newer runtime.");
}

RuntimeFault fault_of(const Bisection& bisection, FailingCut culprit, const Symptom& symptom) {
  const Graph& graph = bisection.graph();
  const NodeId blamed = main_node_of(graph, bisection.steps().nodes_of({culprit.last}));
  const Node& node = graph.node(blamed);
  std::vector<std::string> others;
  for (const NodeId id : bisection.steps().nodes_of(culprit.piece)) {
    if (graph.node(id).name != node.name) {
      others.push_back(graph.node(id).name);
    }
  }
  const Shape shape = bisection.value(bisection.steps().results_of({culprit.last}).front()).shape();
  Finding finding{
      .cause = Cause::RuntimeFailure,
      .node = node.name,
      .detail = fmt::format("{}, {}", node.op->type(), to_string(shape)),
      .message = fmt::format(
          "{} {} on a model of {}. plumb runs it.{}", capitalized(bisection.session().name()),
          symptom.failure, others.empty() ? "only this node" : "this node and " + listed(others, 4),
          quote_message(*culprit.trial.failure)),
      .remedy = std::string(kUsualRuntimeRemedy),
      .sample = bisection.sample().origin,
      .nodes = {node.name}};
  const NodeId last = culprit.last;
  RuntimeFault fault{std::move(finding), last, symptom, "", std::move(culprit)};
  add_site(bisection, blamed, fault);
  return fault;
}

/// Whether the same nodes run from a file that plumb writes. If so, the original file is at fault.
bool runs_when_rewritten(const Bisection& bisection, const Trial& trial) {
  return bisection.source() != nullptr && !try_graph(trial.graph(), nullptr, trial.inputs,
                                                     bisection.session(), bisection.workspace())
                                               .failure;
}

/// A failure's message without its node's name, operator and version. Empty for any other fault.
std::string gist_of(const RuntimeFault& fault) {
  if (!fault.culprit || !fault.culprit->trial.failure) {
    return "";
  }
  std::string gist = fault.culprit->trial.failure->message;
  const std::string type = fault.finding.detail.substr(0, fault.finding.detail.find(','));
  for (const std::string& word : {fault.finding.node, type}) {
    for (size_t at = gist.find(word); at != std::string::npos; at = gist.find(word, at)) {
      gist.erase(at, word.size());
    }
  }
  std::erase_if(gist, [](unsigned char letter) { return std::isdigit(letter) != 0; });
  return gist;
}

}  // namespace

void merge_like_refusals(std::vector<RuntimeFault>& faults) {
  for (auto first = faults.begin(); first != faults.end(); ++first) {
    const std::string gist = gist_of(*first);
    const auto alike = std::stable_partition(
        first + 1, faults.end(),
        [&](const RuntimeFault& other) { return gist.empty() || gist_of(other) != gist; });
    std::vector<std::string> others;
    for (auto other = alike; other != faults.end(); ++other) {
      others.push_back(fmt::format("{} ({})", other->finding.node, other->finding.detail));
      first->finding.nodes.insert(first->finding.nodes.end(), other->finding.nodes.begin(),
                                  other->finding.nodes.end());
      first->sites.insert(first->sites.end(), other->sites.begin(), other->sites.end());
    }
    if (!others.empty()) {
      first->finding.message += fmt::format("\nIt says the same of {}.", listed(others));
    }
    faults.erase(alike, faults.end());
  }
}

std::string quote_message(const RuntimeFailure& failure) {
  return failure.message.empty() ? "" : "\nIt says: " + failure.message;
}

RuntimeFault locate_failure(const Bisection& bisection, const Piece& within,
                            const RuntimeFailure& failure, bool is_first) {
  const Symptom symptom{.failure = failure.what};
  if (const NodeId named = step_named_in(bisection, within, failure.message); named != kNone) {
    if (std::optional<FailingCut> culprit = isolate(bisection, named, {named}, symptom, 0)) {
      return fault_of(bisection, std::move(*culprit), symptom);
    }
  }
  if (std::optional<RuntimeFault> fault =
          is_first ? check_basics(bisection, failure) : std::nullopt) {
    return std::move(*fault);
  }

  std::optional<FailingCut> culprit;
  if (!within.empty()) {
    const NodeId last = first_bad_step(
        within, [&](const Piece& prefix) { return symptom.shows_in(bisection.run(prefix)); });
    culprit = isolate(bisection, last, within, symptom, kMostPrunedSteps);
  }
  if (!culprit) {
    return fault_of_file(bisection, failure,
                         "No part of the model fails so on one sample, and neither does the whole.",
                         "Try again with fewer samples, or with a longer <<timeout>>.");
  }
  const bool says_nothing = culprit->last == *within.begin() || culprit->piece == within;
  if (says_nothing && runs_when_rewritten(bisection, culprit->trial)) {
    return fault_of_file(
        bisection, failure,
        "It runs the same nodes once plumb has written them, so it objects to "
        "something else in the file, such as the IR version or a declared shape.",
        "<<plumb convert>>, or <<plumb fix>> with <<on>>, writes the model afresh.");
  }
  return fault_of(bisection, std::move(*culprit), symptom);
}

}  // namespace plumb
