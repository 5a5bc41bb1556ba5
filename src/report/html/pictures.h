#pragma once

#include "compare/accuracy/scorer.h"
#include "support/json.h"

namespace plumb {

/// The samples that changed most: for a detector with the labelled boxes and those of both models,
/// as fractions of the picture. With `with_pictures`, each that is one has a small JPEG.
Json changed_pictures(const AccuracyScorer& scorer, const AccuracyChange& change,
                      bool with_pictures);

}  // namespace plumb
