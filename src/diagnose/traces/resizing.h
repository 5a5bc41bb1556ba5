#pragma once

// A device that resizes pictures in another way than plumb was told has another input. That is no
// fault of its layers, and may be none at all.

#include "align/aligner.h"
#include "data/open_samples.h"

namespace plumb::traces {

struct OtherResizing {
  std::unique_ptr<Samples> samples;  ///< Prepared in that way.
  std::string flags;                 ///< Those that choose it.
  double db = 0;                     ///< How closely the recorded input then matches.
  double given_db = 0;               ///< How closely it matches as the samples were prepared.
};

/// The usual way of resizing that the recorded input shows, if it is clearly not that of `data`.
/// `given` is what `data` makes of that sample, for the input at that position.
std::optional<OtherResizing> find_other_resizing(const AlignmentJob& job, const DataOptions& data,
                                                 size_t sample, size_t position,
                                                 const Tensor& given);

}  // namespace plumb::traces
