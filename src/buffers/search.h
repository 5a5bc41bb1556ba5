#pragma once

#include <optional>

#include "buffers/explanation.h"

namespace plumb::buffers {

/// The simplest explanation that the data bear out, if there is one. It need not be exact. Without
/// `allow_padding`, the buffer is taken to have just as many elements as the target.
std::optional<Explanation> find_explanation(const Target& target, const DumpedTensor& actual,
                                            bool allow_padding = true);

}  // namespace plumb::buffers
