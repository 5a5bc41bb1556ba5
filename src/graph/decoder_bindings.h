#pragma once

// A decoder is one step of a language model: it takes tokens and the past tensors of its cache, and
// gives logits and the present ones.
//
// It has an input called input_ids, and a present output for each past input. Those are paired by
// their names, or else by the Concat between them. Only the batch and the length of the cache may
// be open. For a model with an encoder, the decoder is the merged one, and the encoder's result is
// one more input.

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace plumb {

/// A past tensor, and the present one that takes its place at the next step.
struct CachePair {
  enum class Kind {
    Growing,    ///< Keys or values, with a row for each token so far.
    Cross,      ///< Those of an encoder's result, which the first step works out.
    Recurrent,  ///< State of a fixed size, which starts as zeros.
  };

  size_t past = kNone;  ///< Among the inputs.
  ValueId present = kNone;
  Kind kind = Kind::Growing;
  size_t batch_axis = kNone;  ///< Each is kNone unless the model leaves that size open.
  size_t length_axis = kNone;
};

/// What each of a decoder's inputs is for. They are given by position, and kNone if there is none.
struct DecoderBindings {
  std::vector<Value> inputs;
  size_t tokens = kNone;
  size_t mask = kNone;
  size_t positions = kNone;
  size_t cache_positions = kNone;
  size_t cache_flag = kNone;  ///< It chooses the branch of a merged model.
  size_t encoder_states = kNone;
  size_t encoder_mask = kNone;
  std::vector<size_t> by_token;  ///< Others with an element for each token, such as its type.
  std::vector<CachePair> caches;
  ValueId logits = kNone;  ///< kNone if the outputs were chosen to leave them out.

  /// False without a mask, and with GroupQueryAttention, which only counts the mask's ones.
  bool takes_left_padding = false;

  /// Whether a sample may leave that input out.
  bool supplies(size_t input) const;
};

std::optional<DecoderBindings> find_decoder(const Graph& graph);

/// Fails, saying what is missing or unpaired, unless the graph is a decoder that gives logits.
DecoderBindings require_decoder(const Graph& graph);

/// Why a graph that has past tensors is not taken for a decoder. Empty for any other graph.
std::string why_no_decoder(const Graph& graph);

}  // namespace plumb
