#pragma once

// How a model's class numbers become the labels' numbers.

#include <optional>
#include <span>

#include "score/answers.h"
#include "score/heads.h"

namespace plumb {

struct ClassNumbering {
  std::string description;  ///< To follow "class N is".

  /// A class less `offset` is its label or, if there is a table, its position in that.
  int64_t offset = 0;
  std::vector<int64_t> table;

  /// Negative if it has none.
  int64_t label_of(int64_t model_class) const;
};

ClassNumbering offset_numbering(int64_t offset);

/// Each class is the category of its name.
ClassNumbering numbering_by_name(std::span<const std::string> classes, const GroundTruth& truth);

/// The numberings that such a model might have, the likeliest first.
std::vector<ClassNumbering> usual_numberings(HeadKind head, const GroundTruth& truth);

/// The first numbering, unless another has so many more hits that chance cannot explain it.
size_t clearly_best(std::span<const int64_t> hits, int64_t object_count);

/// Fails unless every label is one of a classifier's outputs.
void require_labels_fit(const GroundTruth& truth, int64_t offset, int64_t class_count);

}  // namespace plumb
