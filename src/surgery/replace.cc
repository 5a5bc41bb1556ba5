#include "surgery/replace.h"

#include <set>

#include "compare/comparator.h"
#include "diagnose/doubts.h"
#include "graph/rewrite.h"
#include "ops/registry.h"
#include "ops/shape_walk.h"
#include "passes/opset_types.h"
#include "passes/raise_opset.h"
#include "support/error.h"
#include "support/text.h"
#include "surgery/blocks.h"

namespace plumb {
namespace {

/// From here on, Resize's region of interest may be left out.
constexpr int kPlainResizeOpset = 13;

struct Job {
  Block block;
  const Replacement* replacement = nullptr;
};

int opset_for(const Replacement& replacement) {
  if (!replacement.domain.empty()) {
    return 0;
  }
  return replacement.type == "Resize" ? kPlainResizeOpset : first_opset_of(replacement.type);
}

std::vector<Job> find_jobs(const Graph& graph, const std::vector<Replacement>& replacements) {
  std::vector<Job> jobs;
  std::set<NodeId> taken;
  for (const Replacement& replacement : replacements) {
    const std::vector<Block> blocks = find_blocks(graph, replacement.pattern);
    if (blocks.empty()) {
      fail(ErrorKind::Usage,
           "no scope or node matches '{}'; <<plumb inspect>> lists the nodes, and * stands for any "
           "text",
           replacement.pattern);
    }
    for (const Block& block : blocks) {
      for (const NodeId id : block.nodes) {
        if (!taken.insert(id).second) {
          fail(ErrorKind::Usage, "{} is in two blocks; make the patterns narrower",
               describe(graph.node(id)));
        }
      }
      jobs.push_back({block, &replacement});
    }
  }
  return jobs;
}

std::vector<std::string> names_of(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<std::string> names;
  for (const ValueId id : ids) {
    names.push_back(graph.value(id).name);
  }
  return names;
}

class Replacer {
 public:
  Replacer(const Graph& graph, Workspace& workspace, const ReplaceOptions& options)
      : graph_(graph),
        workspace_(workspace),
        options_(options),
        shapes_(graph, operands_of(workspace.samples().load(0).inputs)) {}

  Graph replaced(std::span<const Job> jobs) const {
    Rewrite rewrite(graph_);
    for (const Job& job : jobs) {
      within(fmt::format("block '{}'", job.block.name), [&] { replace(rewrite, job); });
    }
    return std::move(rewrite).finish();
  }

  /// Compares the block with its replacement. Nothing, if the graph up to the block cannot be run.
  std::optional<Verdict> compare(const Job& job) const {
    const std::vector<std::string> results = names_of(graph_, job.block.outputs);
    const Graph original = extract_outputs(graph_, results);
    if (!can_run(original)) {
      return std::nullopt;
    }
    // Replace this block alone, so that an earlier wrong replacement cannot make it fail too.
    const Graph edited = extract_outputs(replaced(std::span(&job, 1)), results);
    Comparator comparator(workspace_, widen(original, workspace_.constants()), /*is_trusted=*/true);
    return comparator.compare(widen(edited, workspace_.constants()), workspace_.all_samples());
  }

 private:
  static bool can_run(const Graph& graph) {
    bool can = true;
    for_each_node(graph, [&](const Graph& /*owner*/, const Node& node) {
      can = can && node.op->is_supported();
    });
    return can;
  }

  void replace(Rewrite& rewrite, const Job& job) const {
    const Replacement& wanted = *job.replacement;
    const OpSpec spec{.type = wanted.type,
                      .attributes = wanted.attributes,
                      .opset = wanted.domain.empty() ? graph_.opset() : 1,
                      .output_count = job.block.outputs.size(),
                      .domain = wanted.domain};
    Node node{.op = options_.make ? options_.make(spec) : make_op(spec),
              .inputs = inputs_for(rewrite, job),
              .outputs = job.block.outputs};
    std::vector<DType> input_types;
    for (const ValueId input : node.inputs) {
      input_types.push_back(input == kNone ? DType::Undefined : rewrite.value(input).dtype);
    }
    const std::vector<DType> types = checked_output_types(*node.op, input_types);
    for (size_t i = 0; i < types.size(); ++i) {
      const Value& result = graph_.value(node.outputs[i]);
      if (result.dtype != types[i]) {
        fail(ErrorKind::Usage, "{} gives {}, but the block's result '{}' is {}", wanted.type,
             name_of(types[i]), result.name, name_of(result.dtype));
      }
    }
    node.name = job.block.name;
    rewrite.replace(job.block.nodes, {std::move(node)});
  }

  std::vector<ValueId> inputs_for(Rewrite& rewrite, const Job& job) const {
    const Replacement& wanted = *job.replacement;
    const Block& block = job.block;
    if (wanted.arguments.empty() && wanted.domain.empty() && wanted.type == "Resize" &&
        block.inputs.size() == 1) {
      return {block.inputs.front(), kNone,
              rewrite.add_constant(block.name + "/scales", scales_of(block))};
    }
    std::vector<ValueId> inputs = wanted.arguments.empty() ? block.inputs : std::vector<ValueId>();
    for (const Replacement::Argument& argument : wanted.arguments) {
      if (const auto* number = std::get_if<size_t>(&argument)) {
        inputs.push_back(numbered_input(block, *number));
      } else if (const auto* constant = std::get_if<Tensor>(&argument)) {
        inputs.push_back(rewrite.add_constant(block.name + "/constant", *constant));
      } else if (const auto* ending = std::get_if<std::string>(&argument)) {
        inputs.push_back(named_constant(block, *ending));
      } else {
        inputs.push_back(kNone);
      }
    }
    return inputs;
  }

  ValueId numbered_input(const Block& block, size_t number) const {
    if (number >= block.inputs.size()) {
      fail(ErrorKind::Usage, "there is no input #{}; from #0, it reads {}", number,
           block.inputs.empty() ? "none" : listed(names_of(graph_, block.inputs)));
    }
    return block.inputs[number];
  }

  ValueId named_constant(const Block& block, const std::string& ending) const {
    std::set<ValueId> constants;
    for (const NodeId id : block.nodes) {
      const std::vector<ValueId>& inputs = graph_.node(id).inputs;
      std::copy_if(inputs.begin(), inputs.end(), std::inserter(constants, constants.end()),
                   [&](ValueId input) { return static_cast<bool>(graph_.constant(input)); });
    }
    std::vector<ValueId> found(constants.begin(), constants.end());
    const std::vector<std::string> all = names_of(graph_, found);
    std::erase_if(found, [&](ValueId id) { return !graph_.value(id).name.ends_with(ending); });
    if (found.size() != 1) {
      fail(ErrorKind::Usage, "{} of its constants end in '{}', and one must; they are {}",
           found.size(), ending, all.empty() ? "none" : listed(all));
    }
    return found.front();
  }

  /// The factor by which the block enlarges each axis, on the first sample.
  Tensor scales_of(const Block& block) const {
    const Operand& from = shapes_[block.inputs.front()];
    const Operand& to = shapes_[block.outputs.front()];
    if (!from || !to || from.rank() != to.rank() || element_count(from.shape) == 0) {
      fail(ErrorKind::Usage,
           "Resize's scales do not follow from its shapes; give them, as in 'Resize(#0, _, [1.0, "
           "1.0, 2.0, 2.0])'");
    }
    std::vector<float> scales;
    for (size_t axis = 0; axis < from.rank(); ++axis) {
      scales.push_back(static_cast<float>(to.shape[axis]) / static_cast<float>(from.shape[axis]));
    }
    return Tensor::vector(scales);
  }

  const Graph& graph_;
  Workspace& workspace_;
  const ReplaceOptions& options_;
  ShapeWalk shapes_;
};

Finding mismatch(const ReplacedBlock& block, const Verdict& verdict, const Samples& samples) {
  const Metric& worst = *verdict.worst()->worst();
  const std::string origin = samples.load(worst.sample).origin;
  return {
      .cause = Cause::Unexplained,
      .node = block.name,
      .detail = fmt::format("{} for {}", block.op,
                            counted(static_cast<int64_t>(block.node_count), "node")),
      .message = fmt::format("{} does not compute what the block does: on {}, '{}' {} {}.",
                             block.op, origin, verdict.worst()->probe.tensor,
                             worst.flaw == Flaw::None ? "agrees to only" : "has", describe(worst)),
      .remedy =
          "Check the operator's attributes and the order of its inputs. If the difference is "
          "meant, lower <<min-sqnr>>.",
      .sample = origin};
}

}  // namespace

ReplaceResult replace_blocks(const Graph& graph, Workspace& workspace,
                             const ReplaceOptions& options) {
  ReplaceResult result;
  int opset = graph.opset();
  for (const Replacement& replacement : options.replacements) {
    opset = std::max(opset, opset_for(replacement));
  }
  if (opset != graph.opset()) {
    result.notes.push_back(fmt::format("the opset was raised from {} to {}, for the new operators",
                                       graph.opset(), opset));
  }
  const Graph source = opset == graph.opset() ? graph : raise_opset(graph, opset);
  const std::vector<Job> jobs = find_jobs(source, options.replacements);
  const Replacer replacer(source, workspace, options);
  result.graph = replacer.replaced(jobs);
  std::vector<std::string> unchecked;
  for (const Job& job : jobs) {
    const std::optional<Verdict> verdict = replacer.compare(job);
    const ReplacedBlock& block = result.blocks.emplace_back(
        ReplacedBlock{job.block.name, job.replacement->type, job.block.nodes.size(),
                      verdict ? std::optional(verdict->score().db) : std::nullopt});
    if (!verdict) {
      unchecked.push_back(block.name);
    } else if (verdict->score().db < options.min_sqnr_db) {
      result.findings.push_back(mismatch(block, *verdict, workspace.samples()));
    }
  }
  if (unchecked.size() < jobs.size()) {
    doubt_random_data(workspace.samples(), result.doubts);
  }
  if (!unchecked.empty()) {
    result.doubts.push_back(
        {Doubt::Kind::NotCompared,
         fmt::format("The replacement of {} is unchecked, since plumb cannot run the original that "
                     "far.",
                     listed(unchecked, 4)),
         "Save the original's outputs in a runtime that can, and give them to <<plumb check>> with "
         "<<traces>> with the new model."});
  }
  return result;
}

}  // namespace plumb
