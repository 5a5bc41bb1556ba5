#include "score/numbering.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "score/labels.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

/// COCO's 80 categories have the ids from 1 to 90, except these.
std::vector<int64_t> coco_ids() {
  constexpr std::array<int64_t, 10> kUnused = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83};
  std::vector<int64_t> ids;
  for (int64_t id = 1; id <= 90; ++id) {
    if (std::find(kUnused.begin(), kUnused.end(), id) == kUnused.end()) {
      ids.push_back(id);
    }
  }
  return ids;
}

}  // namespace

int64_t ClassNumbering::label_of(int64_t model_class) const {
  const int64_t position = model_class - offset;
  if (table.empty()) {
    return position;
  }
  return position >= 0 && position < std::ssize(table) ? table[static_cast<size_t>(position)] : -1;
}

ClassNumbering offset_numbering(int64_t offset) {
  const std::string shift =
      offset == 0 ? "" : fmt::format(" {} {}", offset > 0 ? '-' : '+', std::abs(offset));
  return {.description = fmt::format("label N{} (--label-offset {})", shift, offset),
          .offset = offset};
}

ClassNumbering numbering_by_name(std::span<const std::string> classes, const GroundTruth& truth) {
  ClassNumbering numbering{.description = "the category with its name",
                           .table = std::vector<int64_t>(classes.size(), -1)};
  std::vector<std::string> missing;
  for (const auto& [id, name] : truth.categories) {
    if (const std::optional<int64_t> position = find_class(classes, name)) {
      numbering.table[static_cast<size_t>(*position)] = id;
    } else {
      missing.push_back("'" + name + "'");
    }
  }
  if (missing.size() == truth.categories.size()) {
    fail(ErrorKind::Usage, "--classes names none of the categories of {}, which are {}",
         truth.source, listed(missing));
  }
  if (!missing.empty()) {
    numbering.description += "; none is named " + listed(missing, 3);
  }
  return numbering;
}

std::vector<ClassNumbering> usual_numberings(HeadKind head, const GroundTruth& truth) {
  if (head == HeadKind::Classes) {
    return {offset_numbering(0), offset_numbering(1), offset_numbering(-1)};
  }
  std::vector<int64_t> ids;
  for (const auto& [id, name] : truth.categories) {
    ids.push_back(id);
  }
  const int64_t first = head == HeadKind::Ssd ? 1 : 0;  // SSD's class 0 is the background.
  const auto in_order = [&](int64_t offset) {
    return ClassNumbering{
        fmt::format("category N in the order of their ids, counting from {}", offset), offset, ids};
  };
  return {in_order(first),
          in_order(1 - first),
          in_order(-1),  // Some tools list first a parent category that no box has.
          {fmt::format("category N of COCO's 80, counting from {}", first), first, coco_ids()},
          offset_numbering(0),
          offset_numbering(-1),
          offset_numbering(1)};
}

size_t clearly_best(std::span<const int64_t> hits, int64_t object_count) {
  const auto best = std::max_element(hits.begin(), hits.end());
  const auto lead = static_cast<double>(*best - hits.front());
  const bool is_significant = lead > 3 * std::sqrt(static_cast<double>(*best + hits.front()));
  const bool is_all_or_nothing = hits.front() == 0 && 2 * *best >= object_count;
  return is_significant || is_all_or_nothing ? static_cast<size_t>(best - hits.begin()) : 0;
}

void require_labels_fit(const GroundTruth& truth, int64_t offset, int64_t class_count) {
  const int64_t names = std::ssize(truth.categories);
  if (names > 0 && names + offset != class_count && names + 1 != class_count) {
    fail(ErrorKind::Usage,
         "{}: the labels are {}, such as '{}', but the model has {} classes, so their numbers are "
         "not known; list the model's classes with --classes FILE, or use --no-labels",
         truth.source, counted(names, "name"), truth.categories.begin()->second, class_count);
  }
  for (const SampleTruth& sample : truth.samples) {
    const int64_t label = sample.objects.front().label;
    if (label + offset < 0 || label + offset >= class_count) {
      fail(ErrorKind::Usage,
           "{}: the label {} would be class {}, but the model's run from 0 to {}; --label-offset "
           "is added to each label",
           truth.source, label, label + offset, class_count - 1);
    }
  }
}

}  // namespace plumb
