// Operators that take parts of a tensor.

#include <bit>

#include "formats/draft/formulas.h"
#include "formats/tensorflow/step.h"
#include "formats/tensorflow/topology.h"
#include "ops/nn/layer_rules.h"
#include "support/error.h"

namespace plumb::tensorflow {
namespace {

constexpr int64_t kFarEnd = std::numeric_limits<int64_t>::max();
constexpr int64_t kBeforeStart = -kFarEnd;

/// The arguments of ONNX's Slice, gathered axis by axis.
struct Cuts {
  ValueIds begins;  ///< Each of one element.
  ValueIds ends;
  std::vector<int64_t> axes;
  std::vector<int64_t> strides;

  void add(int64_t axis, ValueId begin, ValueId end, int64_t stride) {
    begins.push_back(begin);
    ends.push_back(end);
    axes.push_back(axis);
    strides.push_back(stride);
  }
};

Edge cut(Step& step, Edge x, const Cuts& cuts) {
  if (cuts.axes.empty()) {
    return x;
  }
  Draft& draft = step.draft();
  const AxesOf held = along_axes(step, x, cuts.axes);
  return {draft.apply("Slice", {held.id, draft.concat(cuts.begins), draft.concat(cuts.ends),
                                draft.integers(held.axes), draft.integers(cuts.strides)}),
          held.is_result_moved};
}

/// The end of a run of `count` from `begin`, or the far end where `marker` is -1.
ValueId end_unless_last(Draft& draft, ValueId begin, ValueId count, ValueId marker) {
  return draft.apply("Where", {draft.apply("Equal", {marker, draft.integers({-1})}),
                               draft.integers({kFarEnd}), draft.apply("Add", {begin, count})});
}

/// A mask's bit belongs to an entry of the slice, as `x[..., None, 1:, 0]` has four, not to an
/// axis.
class StridedSlice {
 public:
  explicit StridedSlice(Step& step)
      : step_(step),
        draft_(step.draft()),
        strides_(step.require_constant(3, "strides").to_int64s()),
        begins_(step.indices(1)),
        ends_(step.indices(2)),
        open_begins_(mask("begin_mask")),
        open_ends_(mask("end_mask")),
        ellipsis_(mask("ellipsis_mask")),
        new_axes_(mask("new_axis_mask") & ~ellipsis_),
        shrunk_(mask("shrink_axis_mask") & ~ellipsis_ & ~new_axes_) {
    if (std::popcount(ellipsis_) > 1) {
      fail(ErrorKind::Malformed, "it has more than one ellipsis");
    }
  }

  Edge translate() {
    Cuts cuts;
    std::vector<int64_t> dropped;
    std::vector<int64_t> added;
    for (size_t entry = 0; entry < strides_.size(); ++entry) {
      if (has(new_axes_, entry)) {
        added.push_back(axis_of(entry, shrunk_));
      } else if (has(shrunk_, entry)) {
        dropped.push_back(axis_of(entry, new_axes_));
        const ValueId begin = element(begins_, entry);
        cuts.add(dropped.back(), begin, end_unless_last(draft_, begin, draft_.integers({1}), begin),
                 1);
      } else if (!has(ellipsis_, entry)) {
        add_range(entry, cuts);
      }
    }
    Edge y = cut(step_, step_.edge(0), cuts);
    if (!dropped.empty()) {
      const AxesOf held = without_axes(step_, y, dropped);
      y = {draft_.squeeze(held.id, held.axes), held.is_result_moved};
    }
    return added.empty() ? y : draft_.unsqueeze(step_.plain_value(y), added);
  }

 private:
  static bool has(uint64_t bits, size_t entry) { return ((bits >> entry) & 1U) != 0; }

  uint64_t mask(std::string_view name) {
    if (strides_.size() > 2 * kMaxRank) {
      fail(ErrorKind::Limit, "it has {} entries; the most is {}", strides_.size(), 2 * kMaxRank);
    }
    const uint64_t all = (uint64_t{1} << strides_.size()) - 1;
    return static_cast<uint64_t>(step_.get<int64_t>(name, 0)) & all;
  }

  ValueId element(ValueId list, size_t entry) {
    return draft_.pick(list, {static_cast<int64_t>(entry)});
  }

  /// An entry's place among those that are not `skipped`. After the ellipsis it counts from the
  /// end, so the rank need not be known.
  int64_t axis_of(size_t entry, uint64_t skipped) const {
    const uint64_t counted = ((uint64_t{1} << strides_.size()) - 1) & ~skipped;
    const uint64_t earlier = (uint64_t{1} << entry) - 1;
    return (ellipsis_ & earlier) == 0 ? std::popcount(counted & earlier)
                                      : -std::popcount(counted & ~earlier);
  }

  void add_range(size_t entry, Cuts& cuts) {
    const int64_t stride = strides_[entry];
    if (stride == 1 && has(open_begins_, entry) && has(open_ends_, entry)) {
      return;
    }
    const ValueId first = draft_.integers({stride > 0 ? 0 : -1});
    const ValueId past_last = draft_.integers({stride > 0 ? kFarEnd : kBeforeStart});
    cuts.add(axis_of(entry, new_axes_), has(open_begins_, entry) ? first : element(begins_, entry),
             has(open_ends_, entry) ? past_last : element(ends_, entry), stride);
  }

  Step& step_;
  Draft& draft_;
  std::vector<int64_t> strides_;
  ValueId begins_;
  ValueId ends_;
  uint64_t open_begins_;
  uint64_t open_ends_;
  uint64_t ellipsis_;
  uint64_t new_axes_;
  uint64_t shrunk_;
};

Edges slice(Step& step) {
  Draft& draft = step.draft();
  const Edge x = step.edge(0);
  const ValueId begins = step.indices(1);
  const ValueId sizes = step.indices(2);
  ValueIds inputs = {x.id, begins, end_unless_last(draft, begins, sizes, sizes)};
  if (x.is_moved) {
    inputs.push_back(draft.integers(restored_order(step.require_rank(x))));
  }
  return {{draft.apply("Slice", inputs), x.is_moved}};
}

Edges reverse(Step& step) {
  Draft& draft = step.draft();
  Cuts cuts;
  for (const int64_t axis : step.require_constant(1, "axes").to_int64s()) {
    cuts.add(axis, draft.integers({-1}), draft.integers({kBeforeStart}), -1);
  }
  return {cut(step, step.edge(0), cuts)};
}

size_t part_count(Step& step, std::string_view attribute) {
  const auto count = step.require<int64_t>(attribute);
  if (count < 1 || count > int64_t{kMostOutputs}) {
    fail(ErrorKind::Limit, "'{}' is {}, but must be from 1 to {}", attribute, count, kMostOutputs);
  }
  return static_cast<size_t>(count);
}

/// One of `sizes` may be -1, for what the others leave.
ValueId completed_sizes(Draft& draft, ValueId sizes, ValueId x, int64_t axis) {
  if (const Tensor& known = draft[sizes].constant) {
    const Shape list = known.to_int64s();
    if (std::find(list.begin(), list.end(), -1) == list.end()) {
      return sizes;
    }
  }
  const ValueId whole = draft.pick(draft.apply("Shape", {x}), {axis});
  const ValueId sum = draft.apply("ReduceSum", {sizes}, {{"keepdims", int64_t{1}}});
  const ValueId rest = draft.apply("Add", {sizes, draft.apply("Sub", {whole, sum})});
  return draft.apply("Where", {draft.apply("Equal", {sizes, draft.integers({-1})}), rest, sizes});
}

Edges split(Step& step) {
  Draft& draft = step.draft();
  const bool has_sizes = step.type() == "SplitV";
  const int64_t axis = step.require_constant(has_sizes ? 2 : 0, "axes").to_int64();
  const AxesOf x = along_axes(step, step.edge(has_sizes ? 0 : 1), {axis});
  ValueIds inputs = {x.id};
  if (has_sizes) {
    inputs.push_back(completed_sizes(draft, step.indices(1), x.id, x.axes[0]));
  }
  Edges parts;
  for (const ValueId part :
       draft.apply("Split", inputs, {{"axis", x.axes[0]}}, part_count(step, "num_split"))) {
    parts.emplace_back(part, x.is_result_moved);
  }
  return parts;
}

Edges unpack(Step& step) {
  Draft& draft = step.draft();
  const AxesOf x = without_axes(step, step.edge(0), {step.get<int64_t>("axis", 0)});
  const size_t count = part_count(step, "num");
  if (const int64_t size = draft[x.id].size(x.axes[0]);
      size != kOpen && size != static_cast<int64_t>(count)) {
    fail(ErrorKind::BadShape, "it makes {} parts of an axis of size {}", count, size);
  }
  Edges parts;
  for (size_t i = 0; i < count; ++i) {
    const ValueId position = draft.constant(Tensor::scalar(static_cast<int64_t>(i)));
    parts.emplace_back(draft.apply("Gather", {x.id, position}, {{"axis", x.axes[0]}}),
                       x.is_result_moved);
  }
  return parts;
}

Edges gather(Step& step) {
  Draft& draft = step.draft();
  step.ignore("dtype");
  const int64_t axis = step.type() == "GatherV2" ? step.require_constant(2, "axes").to_int64() : 0;
  const auto batch_axes = step.get<int64_t>("batch_dims", 0);
  if (batch_axes == 0) {
    return {draft.apply("Gather", {step.plain(0), step.plain(1)}, {{"axis", axis}})};
  }
  const auto index_rank = static_cast<int64_t>(step.require_rank(step.edge(1)));
  const int64_t shared = batch_axes < 0 ? batch_axes + index_rank : batch_axes;
  const size_t rank = step.require_rank(step.edge(0));
  const auto own = static_cast<int64_t>(resolve_axis(axis, rank));
  if (shared < 0 || shared > std::min(own, index_rank)) {
    fail(ErrorKind::BadShape, "'batch_dims' is {}, with axis {} and indices of {} axes", batch_axes,
         axis, index_rank);
  }
  // GatherND wants the axis right after the batch's. Those between step aside meanwhile.
  const int64_t picked = index_rank - shared;
  Shape before = nn::counting(0, rank);
  std::rotate(before.begin() + shared, before.begin() + own, before.begin() + own + 1);
  Shape after = nn::counting(0, rank - 1 + static_cast<size_t>(picked));
  std::rotate(after.begin() + shared, after.begin() + shared + picked,
              after.begin() + own + picked);
  const ValueIds inputs = {draft.transpose(step.plain(0), before),
                           draft.unsqueeze(step.indices(1), {-1})};
  return {draft.transpose(draft.apply("GatherND", inputs, {{"batch_dims", shared}}), after)};
}

}  // namespace

void add_slicing_rules(Rules& rules) {
  rules["Gather"] = rules["GatherV2"] = rules["ResourceGather"] = gather;
  rules["GatherNd"] = [](Step& step) {
    step.ignore("bad_indices_policy");  // plumb always reports one.
    return Edges{step.draft().apply("GatherND", {step.plain(0), step.indices(1)})};
  };
  rules["ReverseV2"] = reverse;
  rules["Slice"] = slice;
  rules["Split"] = rules["SplitV"] = split;
  rules["StridedSlice"] = [](Step& step) { return Edges{StridedSlice(step).translate()}; };
  rules["Unpack"] = unpack;
}

}  // namespace plumb::tensorflow
