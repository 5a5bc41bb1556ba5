#pragma once

#include "compare/accuracy/scorer.h"
#include "support/json.h"

namespace plumb {

/// The samples whose predictions changed most. For a detector, each has the labelled boxes and
/// those of both models, as fractions of the image. With `with_pictures`, images get a small JPEG.
Json changed_pictures(const AccuracyScorer& scorer, const AccuracyChange& change,
                      bool with_pictures);

}  // namespace plumb
