#pragma once

#include "report/json_file.h"
#include "score/scorer.h"

namespace plumb {

/// The samples that changed most: each with a small JPEG, if it is a picture, and for a detector
/// with the labelled boxes and those of both models, as fractions of the picture.
Json changed_pictures(const AccuracyScorer& scorer, const AccuracyChange& change);

}  // namespace plumb
