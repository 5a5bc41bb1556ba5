#pragma once

// Weights for AVX2's product of bytes (vpmaddubsw), in an order in which it cannot saturate.
//
// That instruction holds x0 * w0 + x1 * w1 to int16, for uint8 x and int8 w. Call two weights
// matched if |w0 + w1| <= 128. Then the sum is within 255 * 128 = 32,640 of zero for any x:
//
// - if the weights have one sign, it is largest when both x are 255, at 255 * |w0 + w1|;
// - if they do not, it lies between 255 * w0 and 255 * w1, and no int8 exceeds 128.
//
// Neighbours are often not matched, but a sum may be taken in any order. The tile loads a window of
// 16 levels, and in each step a shuffle picks four of them for each lane. The vectors of a panel
// share that shuffle, so a lane's pairs must be matched in up to four columns. A weight that finds
// no partner is paired with a zero, which matches anything, and its window may take another step.

#include <functional>

#include "kernels/integer_weights.h"

namespace plumb {

/// Whether, in every run of these 8-bit matrices, each even weight is matched with the next.
/// IntegerStep::PairedQuads then need no shuffle. plumb's own quantizer sees to that.
bool have_matched_neighbours(const IntegerMatrices& source, const std::byte* from);

/// Packs 8-bit matrices for IntegerStep::MatchedQuads. Less their zero points, they must fit int8.
/// How many lanes they take depends on their values, so it calls `allocate` once it knows.
///
/// The matrices come first, as IntegerPanels describes them, and the bounds of their windows count
/// vectors from there. A step is a vector of picks for the shuffle, and then those of the weights.
void pack_matched(const IntegerScheme& scheme, const IntegerMatrices& source, const std::byte* from,
                  const std::function<int32_t*(int64_t lanes)>& allocate, ThreadPool& pool);

}  // namespace plumb
