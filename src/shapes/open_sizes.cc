#include "shapes/open_sizes.h"

#include <numeric>

#include "shapes/resizing.h"
#include "shapes/trials.h"
#include "support/text.h"

namespace plumb::shapes {
namespace {

constexpr int64_t kSequenceLength = 128;

bool takes_images(const Graph& graph) {
  const std::vector<ValueId>& inputs = graph.inputs();
  return !inputs.empty() && graph.value(inputs[0]).declared.value_or(DeclaredShape()).size() >= 4;
}

ShapeWalk best_guess(const Graph& graph) {
  ShapeWalk walk(graph,
                 guess_inputs(graph, takes_images(graph) ? kTypicalImageSide : kSequenceLength));
  if (walk.failure()) {
    if (std::optional<Resizing> resizing = find_resizing(walk, find_mismatches(walk), true)) {
      return std::move(resizing->fitting);
    }
    return furthest_walk(walk);
  }
  return walk;
}

/// The inputs with their open batch sizes changed, or with their other open sizes doubled.
std::vector<Operand> varied_inputs(const ShapeWalk& walk, bool varies_batch) {
  const Graph& graph = walk.graph();
  std::vector<Operand> inputs = walk.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<DeclaredShape>& declared = graph.value(graph.inputs()[i]).declared;
    Shape shape = inputs[i].shape;
    for (size_t axis = 0; declared && axis < std::min(shape.size(), declared->size()); ++axis) {
      const Dim& dim = (*declared)[axis];
      const bool is_batch = (axis == 0 && shape[0] == walk.inputs()[0].shape.front()) ||
                            dim.symbol.starts_with("batch");
      const bool is_channels = shape.size() == 4 && axis == 1 && shape[1] <= 4;
      if (!dim.is_fixed() && is_batch == varies_batch && !is_channels) {
        shape[axis] = is_batch && shape[axis] > 1 ? 1 : 2 * shape[axis];
      }
    }
    if (shape != inputs[i].shape) {
      inputs[i] = {inputs[i].dtype, std::move(shape)};
    }
  }
  return inputs;
}

/// A note on the node that stops a dynamic dimension from varying. Empty if there is none.
std::string tied_size_note(const ShapeWalk& walk, const ShapeWalk& varied, bool varies_batch) {
  const Graph& graph = walk.graph();
  const std::string tried = changed_inputs_text(varied, walk);
  std::vector<NodeId> nodes(graph.nodes().size());
  std::iota(nodes.begin(), nodes.end(), 0);
  std::optional<Blame> written = find_written_size(walk, varied, nodes);
  if (!written && !varied.failure()) {
    written = find_written_size(varied, walk, nodes);
  }
  // A Resize to a fixed size is a normal way to accept any image size, so a hard-coded size other
  // than the batch is reported only if the shapes then fail.
  if (written && (varied.failure() || varies_batch)) {
    return fmt::format("The inputs leave {} open, but {} has one written into it: with {}, {}.",
                       varies_batch ? "the batch size" : "sizes", graph.node(written->node).name,
                       tried,
                       varied.failure() ? "the shapes do not fit"
                                        : "its result does not follow, and mixes up the samples");
  }
  if (varied.failure()) {
    return fmt::format("The inputs leave sizes open, but not all will do: {} fails with {}.",
                       graph.node(varied.failure()->node).name, tried);
  }
  return "";
}

}  // namespace

AssumedSizes assume_open_sizes(const Graph& graph) {
  AssumedSizes assumed{best_guess(graph)};
  std::vector<std::string> guesses;
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    const std::string& name = graph.value(graph.inputs()[i]).name;
    const Operand& input = assumed.walk.inputs()[i];
    if (!input) {
      assumed.notes.push_back(
          fmt::format("Input '{}' declares no shape; give one with <<shape>> or <<input>>.", name));
    }
    bool is_guessed = false;
    for (size_t axis = 0; axis < input.rank(); ++axis) {
      is_guessed = is_guessed || is_open(graph, i, axis);
      assumed.is_arbitrary = assumed.is_arbitrary || (axis > 0 && is_open(graph, i, axis));
    }
    if (is_guessed) {
      guesses.push_back(fmt::format("'{}' is {}", name, to_string(input.shape)));
    }
  }
  if (!guesses.empty()) {
    assumed.notes.push_back(
        fmt::format("Open sizes were assumed: {}. Give others with <<shape>> or <<input>>.",
                    listed(guesses, 4)));
  }
  return assumed;
}

std::vector<std::string> probe_open_sizes(const ShapeWalk& walk) {
  std::vector<std::string> notes;
  if (walk.inputs().empty() || walk.inputs()[0].rank() == 0) {
    return notes;
  }
  const auto have_same_shape = [](const Operand& a, const Operand& b) {
    return a.shape == b.shape;
  };
  Trials trials(walk);
  for (const bool varies_batch : {true, false}) {
    std::vector<Operand> inputs = varied_inputs(walk, varies_batch);
    if (std::equal(inputs.begin(), inputs.end(), walk.inputs().begin(), have_same_shape)) {
      continue;
    }
    if (const std::optional<ShapeWalk> varied = trials.with_inputs(std::move(inputs))) {
      notes.push_back(tied_size_note(walk, *varied, varies_batch));
    }
  }
  std::erase(notes, "");
  return notes;
}

}  // namespace plumb::shapes
