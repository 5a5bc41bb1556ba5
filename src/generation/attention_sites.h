#pragma once

// Finds the attention that reads each layer's cache, however an exporter has spelled it.

#include <optional>
#include <string>
#include <vector>

#include "generation/length_probe.h"

namespace plumb {

/// How a layer's keys, or its values, get from the cache to their product.
struct CachePath {
  size_t pair = kNone;    ///< Among the decoder's caches.
  ValueId fresh = kNone;  ///< Those of the step's own tokens: batch x heads x tokens x size.
  /// Casts and scalings on the way, in order. They can be done once, before the cache.
  std::vector<NodeId> conversions;
};

struct AttentionSite {
  CachePath keys;
  CachePath values;
  NodeId scoring = kNone;       ///< The product of the queries and the keys.
  std::vector<NodeId> between;  ///< Pointwise nodes, reshapes of the heads, and one Softmax.
  NodeId mixing = kNone;        ///< The product with the values.
};

/// Nothing, unless every tensor of the cache that grows is read by exactly one such attention.
std::optional<std::vector<AttentionSite>> find_attention(const LengthProbe& probe,
                                                         const DecoderBindings& decoder);

}  // namespace plumb
