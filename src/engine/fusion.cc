#include "engine/fusion.h"

#include <algorithm>

#include "engine/formula.h"
#include "engine/lowering.h"
#include "ops/nn/conv.h"
#include "ops/quantized/integer_ops.h"

namespace plumb {
namespace {

// Where a term's readers are, if not all in the tail of one group.
constexpr size_t kUnread = static_cast<size_t>(-1);
constexpr size_t kScattered = static_cast<size_t>(-2);

/// An integer layer applies its tail to the results of one group of filters at a time. Where those
/// are few, the tail is quicker on the whole tensor.
bool takes_tail(const Trace& trace, const Trace::Step& step, const IntegerLayer& layer) {
  constexpr int64_t kFewestColumns = 8;
  const auto* conv = dynamic_cast<const Conv*>(layer.parameters().product.get());
  const Shape& weights = trace.shape(step.inputs[1]);
  const int64_t columns = conv == nullptr ? weights.back()
                          : conv->groups() == weights[0] && weights[1] == 1
                              ? weights[0]
                              : weights[0] / conv->groups();
  return trace.dtype(step.outputs[0]) == DType::Float32 && has_elements(trace, step) &&
         columns >= kFewestColumns;
}

bool can_join(const Trace& trace, const Trace::Step& step, bool is_pointwise, const Group& group) {
  const Term result = group.last().outputs[0];
  if (group.head != nullptr || trace.shape(step.outputs[0]) != trace.shape(result)) {
    return false;
  }
  if (is_pointwise) {
    return group.tail.size() < Group::kLongestTail;
  }
  if (const auto* layer = op_of<IntegerLayer>(step)) {
    return takes_tail(trace, step, *layer);
  }
  return is_product(trace, step) && is_float(trace.dtype(result));
}

}  // namespace

std::vector<Group> group_steps(const Trace& trace, const GroupingRules& rules) {
  std::vector<size_t> readers;
  for (const bool is_kept : rules.is_kept) {
    readers.push_back(is_kept ? kScattered : kUnread);
  }
  const auto is_read = [&](Term term) { return readers[term.index] != kUnread; };

  std::vector<Group> groups;
  for (size_t index = trace.steps().size(); index-- > 0;) {
    const Trace::Step& step = trace.steps()[index];
    if (rules.is_done[index] || std::none_of(step.outputs.begin(), step.outputs.end(), is_read)) {
      continue;
    }
    const bool is_pointwise = rules.kernels && has_formula(trace, step);
    size_t home = readers[step.outputs[0].index];
    if (!rules.fuse || home >= groups.size() ||
        !can_join(trace, step, is_pointwise, groups[home])) {
      home = groups.size();
      groups.emplace_back();
    }
    if (is_pointwise) {
      groups[home].tail.insert(groups[home].tail.begin(), &step);
    } else {
      groups[home].head = &step;
    }
    for (const Term input : step.inputs) {
      if (input) {
        size_t& place = readers[input.index];
        place = is_pointwise && (place == kUnread || place == home) ? home : kScattered;
      }
    }
  }
  std::reverse(groups.begin(), groups.end());
  return groups;
}

}  // namespace plumb
