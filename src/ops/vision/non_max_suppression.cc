#include "ops/vision/non_max_suppression.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "ops/half_arithmetic.h"
#include "ops/nn/layer_rules.h"
#include "ops/registry.h"
#include "ops/vision/family.h"
#include "support/error.h"

namespace plumb {
namespace {

struct Interval {
  float low;
  float high;

  float length() const { return high - low; }
};

struct Box {
  Interval first;
  Interval second;
};

float overlap(Interval a, Interval b) {
  return std::min(a.high, b.high) - std::max(a.low, b.low);
}

template <typename Round>
float intersection_over_union(const Box& a, const Box& b, const Round& round) {
  const float first = overlap(a.first, b.first);
  const float second = overlap(a.second, b.second);
  if (first <= 0 || second <= 0) {
    return 0;
  }
  const auto area = [&](float width, float height) {
    return round(OverlapStep::Area,
                 round(OverlapStep::Side, width) * round(OverlapStep::Side, height));
  };
  const float shared = area(first, second);
  const float both = round(OverlapStep::SumOfAreas, area(a.first.length(), a.second.length()) +
                                                        area(b.first.length(), b.second.length()));
  return round(OverlapStep::Ratio, shared / round(OverlapStep::SumOfAreas, both - shared));
}

struct Criteria {
  int64_t most_per_class = 0;
  float most_overlap = 0;
  std::optional<float> least_score;  ///< A score must be above it.
};

/// The boxes that pass the threshold, best first. NaN scores come last. Few are usually wanted, so
/// they are kept in a heap, and not sorted. A NaN fails any threshold.
class Candidates {
 public:
  Candidates(std::span<const float> scores, const Criteria& criteria) {
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      if (!criteria.least_score || scores[i] > *criteria.least_score) {
        heap_.emplace_back(rank_of(scores[i]), i);
      }
    }
    std::make_heap(heap_.begin(), heap_.end(), std::greater());
  }

  bool empty() const { return heap_.empty(); }

  int64_t take() {
    std::pop_heap(heap_.begin(), heap_.end(), std::greater());
    const int64_t box = heap_.back().second;
    heap_.pop_back();
    return box;
  }

 private:
  static double rank_of(float score) {
    using Limits = std::numeric_limits<double>;
    return std::isnan(score) ? Limits::infinity() : std::min<double>(-score, Limits::max());
  }

  std::vector<std::pair<double, int64_t>> heap_;
};

template <typename Round>
std::vector<int64_t> suppress(const std::vector<Box>& boxes, std::span<const float> scores,
                              const Criteria& criteria, const Round& round) {
  std::vector<int64_t> kept;
  Candidates candidates(scores, criteria);
  while (!candidates.empty() && std::ssize(kept) < criteria.most_per_class) {
    const int64_t candidate = candidates.take();
    const auto covers = [&](int64_t better) {
      return intersection_over_union(boxes[candidate], boxes[better], round) >
             criteria.most_overlap;
    };
    if (std::none_of(kept.begin(), kept.end(), covers)) {
      kept.push_back(candidate);
    }
  }
  return kept;
}

Criteria read_criteria(Inputs inputs) {
  Criteria criteria;
  if (inputs[2].size() > 0) {
    criteria.most_per_class = inputs[2].to_int64();
  }
  if (inputs[3].size() > 0) {
    criteria.most_overlap = static_cast<float>(inputs[3].to_double());
  }
  if (inputs[4].size() > 0) {
    criteria.least_score = static_cast<float>(inputs[4].to_double());
  }
  if (!(criteria.most_overlap >= 0 && criteria.most_overlap <= 1)) {
    fail(ErrorKind::Malformed, "'iou_threshold' is {}, but must be from 0 to 1",
         criteria.most_overlap);
  }
  return criteria;
}

std::vector<Box> read_boxes(std::span<const float> values, bool is_centred) {
  const auto interval = [&](float a, float b) {
    return is_centred ? Interval{a - b / 2, a + b / 2} : Interval{std::min(a, b), std::max(a, b)};
  };
  std::vector<Box> boxes;
  for (size_t i = 0; i < values.size(); i += 4) {
    boxes.push_back({interval(values[i], values[i + 2]), interval(values[i + 1], values[i + 3])});
  }
  return boxes;
}

}  // namespace

NonMaxSuppression::NonMaxSuppression(OpReader& reader)
    : DynamicOp(reader.spec()), is_centred_(reader.flag("center_point_box")) {}

std::vector<DType> NonMaxSuppression::output_types(InputTypes inputs) const {
  nn::require_floats(inputs, {0, 1, 3, 4});
  nn::require_integers(inputs, {2});
  return {DType::Int64};
}

template <typename Round>
Tensor NonMaxSuppression::select(Inputs inputs, const Round& round) const {
  const Tensor corners = inputs[0].converted(DType::Float32);
  const Tensor scores = inputs[1].converted(DType::Float32);
  nn::require_rank("the scores", scores.shape(), 3);
  const int64_t classes = scores.shape()[1];
  const int64_t count = scores.shape()[2];
  nn::require_shape(fmt::format("the boxes for scores of shape {}", to_string(scores.shape())),
                    corners.shape(), {scores.shape()[0], count, 4});
  const Criteria criteria = read_criteria(inputs);

  std::vector<int64_t> rows;
  for (int64_t image = 0; scores.size() > 0 && image < scores.shape()[0]; ++image) {
    const std::vector<Box> boxes =
        read_boxes(corners.values<float>().subspan(image * count * 4, count * 4), is_centred_);
    for (int64_t label = 0; label < classes; ++label) {
      const auto own = scores.values<float>().subspan((image * classes + label) * count, count);
      for (const int64_t box : suppress(boxes, own, criteria, round)) {
        rows.insert(rows.end(), {image, label, box});
      }
    }
  }
  return Tensor::of({std::ssize(rows) / 3, 3}, rows);
}

Tensor NonMaxSuppression::select_rounding(Inputs inputs, const OverlapRounding& round) const {
  return select(inputs, round);
}

Tensors NonMaxSuppression::run(Inputs inputs, BodyRunner& /*runner*/) const {
  if (spec().arithmetic == DType::Float16) {
    return {select(inputs, [](OverlapStep /*step*/, float value) { return flush_to_half(value); })};
  }
  return {select(inputs, [](OverlapStep /*step*/, float value) { return value; })};
}

void add_non_max_suppression_ops(OpList& list) {
  list.add<NonMaxSuppression>("NonMaxSuppression", {2, 5});
}

}  // namespace plumb
