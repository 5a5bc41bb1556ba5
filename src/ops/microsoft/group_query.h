#pragma once

#include <cstddef>

namespace plumb {

/// The places of GroupQueryAttention's inputs.
struct GroupQueryInputs {
  enum Input : size_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastIndices,
    kTotal,
    kCos,
    kSin,
    kPositionIds,
    kScoreBias,
    kFirstRefused,
  };
};

}  // namespace plumb
