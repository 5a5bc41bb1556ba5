#pragma once

#include "compare/comparator.h"
#include "compare/finding.h"
#include "quantize/tidl/folding.h"

namespace plumb::tidl {

/// What one fold does to the outputs when nothing is rounded.
struct BorderError {
  BorderFold fold;
  Score score;
};

/// Of each fold that the scheme's config asks for and that changes a border, worst first.
std::vector<BorderError> measure_borders(const Graph& model, const Scheme& scheme,
                                         Comparator& comparator);

/// `rounding_db` is what rounding leaves of the outputs, apart from any border.
Finding explain_border(const BorderError& error, double rounding_db, const Samples& samples);

/// For an error that does not fail the model.
std::string note_on(const BorderError& error);

}  // namespace plumb::tidl
