#pragma once

// Deduces what kind of output a tensor is, from its name, its place in the graph and its values.
//
// The user's word comes first. Then, in this order:
// - A name like "present", "past", "cache", "state" or "h0" is a state, if the model also takes
//   one.
// - Rows that sum to 1 are probabilities or, in a map, a segmentation.
// - What comes from a Sigmoid, or is a part of a Softmax, holds scores.
// - What comes from a LogSoftmax, or has "logit" in its name, holds logits or, in a map, a
//   segmentation. So does a map with "seg" in its name.
// - What comes from a norm, or has "embed", "hidden", "pool" or "feat" in its name, holds
//   embeddings.
// - Integers with "length" or "duration" in their name are lengths.
//
// What comes straight from a layer with weights, and has no such name, can only be guessed from its
// width and values. The kind is a guess too if the graph does not show the axis of the classes and
// the shape leaves a choice. Boxes and indices are recognized later, by the `AnswerReader`.

#include <optional>
#include <string>
#include <vector>

#include "candidates/judging.h"
#include "compare/probes.h"

namespace plumb {

/// What a tensor is taken for.
struct Meaning {
  /// A guess can fail a model, but never passes one. For a deduced kind, the plain ratio of signal
  /// to error still counts. If the user has stated the kind, logits are free to shift together, and
  /// embeddings are judged by their cosine alone.
  enum class Basis : uint8_t { Guessed, Deduced, Stated };

  OutputKind kind = OutputKind::Tensor;
  Basis basis = Basis::Deduced;
  size_t axis = 0;          ///< Of the classes, or of an embedding's elements.
  bool is_bounded = false;  ///< It holds scores or probabilities, from 0 to 1.

  bool has_classes() const {
    return kind == OutputKind::Logits || kind == OutputKind::Probabilities ||
           kind == OutputKind::Segmentation;
  }
};

/// What a graph shows of one tensor's meaning, before any of its values are seen.
struct Clues {
  std::string name;  ///< In lower case.
  std::optional<OutputKind> stated;
  std::optional<int64_t> axis;  ///< Of its classes or channels. A negative one counts from the end.
  bool is_axis_stated = false;
  bool is_state = false;
  bool is_scores = false;      ///< It comes from Sigmoid or Softmax.
  bool is_logarithm = false;   ///< It comes from LogSoftmax.
  bool is_normalized = false;  ///< It comes from a norm.
  bool is_projected = false;   ///< It comes from a layer with weights, with no activation.
  bool is_upsampled = false;   ///< It is such a result, resized.
  bool feeds_a_layer = false;  ///< As attention weights do.
};

/// For each value, whether it holds scores from 0 to 1 by construction.
std::vector<bool> find_scores(const Graph& graph);

/// For each probe, whose tensor the graph must have.
std::vector<Clues> find_clues(const Graph& graph, const std::vector<Probe>& probes,
                              const Judging& judging);

/// Fails if the user has stated a kind that the tensor cannot be.
Meaning deduce_meaning(const Clues& clues, const Tensor& values);

}  // namespace plumb
