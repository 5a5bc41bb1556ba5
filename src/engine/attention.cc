#include "engine/attention.h"

#include <algorithm>
#include <utility>

#include "ops/array/reshape.h"
#include "ops/nn/matmul.h"
#include "ops/nn/softmax.h"

namespace plumb {
namespace {

constexpr size_t kManyReaders = kNone - 1;

class AttentionFinder {
 public:
  AttentionFinder(const Lowering& lowering, const std::vector<Group>& groups,
                  const std::vector<bool>& is_kept, const AttentionRule& suits)
      : lowering_(lowering), trace_(lowering.trace), groups_(groups), suits_(suits) {
    for (const bool kept : is_kept) {
      readers_.push_back(kept ? kManyReaders : kNone);
    }
    for (size_t id = 0; id < groups.size(); ++id) {
      for_each_step(groups[id], [&](const Trace::Step& step) { add_reader(step, id); });
    }
  }

  /// The groups from `first` to the second product. Empty if no attention starts there.
  std::vector<size_t> path_from(size_t first) const {
    if (!is_product_of_activations(groups_[first])) {
      return {};
    }
    std::vector<size_t> path = {first};
    bool has_softmax = false;
    for (Term rows = result_of(first); readers_[rows.index] < groups_.size();) {
      path.push_back(readers_[rows.index]);
      const Group& next = groups_[path.back()];
      if (is_product_of_activations(next)) {
        return has_softmax && takes_rows(next, rows, groups_[first]) ? path : std::vector<size_t>();
      }
      if (!keeps_rows(next, rows)) {
        break;
      }
      has_softmax = has_softmax || (next.head != nullptr && op_of<Softmax>(*next.head) != nullptr);
      rows = result_of(path.back());
    }
    return {};
  }

 private:
  void add_reader(const Trace::Step& step, size_t group) {
    for (const Term input : step.inputs) {
      if (input) {
        size_t& reader = readers_[input.index];
        reader = reader == kNone || reader == group ? group : kManyReaders;
      }
    }
  }

  Term result_of(size_t group) const { return groups_[group].last().outputs[0]; }

  bool gives_floats(const Group& group) const {
    return carrier_of(trace_.dtype(group.last().outputs[0])) == DType::Float32;
  }

  /// Weights are left to the ordinary product, which cuts them to fit the cache.
  bool is_product_of_activations(const Group& group) const {
    const Trace::Step* step = group.head;
    return step != nullptr && step->op->is("MatMul") && is_product(trace_, *step) &&
           step->op->spec().accumulator == DType::Float32 && !group.only_row &&
           gives_floats(group) && trace_[step->inputs[0]].rank() >= 2 &&
           trace_[step->inputs[1]].rank() >= 2 && !lowering_.is_constant(step->inputs[1]);
  }

  /// Whether each row of the group's result comes from the same row of `rows`.
  bool keeps_rows(const Group& group, Term rows) const {
    const Shape& before = trace_.shape(rows);
    const Shape& after = trace_.shape(group.last().outputs[0]);
    if (group.only_row) {
      return false;
    }
    if (group.head == nullptr) {
      return after == before && gives_floats(group);
    }
    if (const auto* softmax = op_of<Softmax>(*group.head)) {
      const SoftmaxRows along = softmax->rows(before);
      return along.length == before.back() && along.inner == 1 &&
             softmax->spec().accumulator == DType::Float32;
    }
    return op_of<ReshapingOp>(*group.head) != nullptr && group.head->inputs[0] == rows &&
           !after.empty() && after.back() == before.back();
  }

  /// Whether the second product reads `rows` only as its left side, in the heads that made them.
  bool takes_rows(const Group& second, Term rows, const Group& first) const {
    int64_t reads = 0;
    for_each_step(second, [&](const Trace::Step& step) {
      reads += std::count(step.inputs.begin(), step.inputs.end(), rows);
    });
    const MatMulSizes scores = sizes_of(first);
    const MatMulSizes results = sizes_of(second);
    return reads == 1 && second.head->inputs[0] == rows && results.m == scores.m &&
           element_count(results.batch) == element_count(scores.batch) && suits_(scores);
  }

  MatMulSizes sizes_of(const Group& product) const {
    const Terms& inputs = product.head->inputs;
    return MatMul::sizes(trace_.shape(inputs[0]), trace_.shape(inputs[1]));
  }

  const Lowering& lowering_;
  const Trace& trace_;
  const std::vector<Group>& groups_;
  const AttentionRule& suits_;
  std::vector<size_t> readers_;  // by term: the one group that reads it
};

}  // namespace

AxisOrder attention_result_order(const View& queries, size_t rank) {
  const AxisOrder order = queries.order();
  return order.size() == rank && order.back() == rank - 1 ? order : row_major(rank);
}

std::vector<Group> join_attention(const Lowering& lowering, std::vector<Group> groups,
                                  const std::vector<bool>& is_kept, const AttentionRule& suits) {
  const AttentionFinder finder(lowering, groups, is_kept, suits);
  std::vector<bool> is_claimed(groups.size());
  std::vector<std::vector<size_t>> paths;
  for (size_t first = 0; first < groups.size(); ++first) {
    const std::vector<size_t> path = finder.path_from(first);
    if (!path.empty() &&
        std::none_of(path.begin(), path.end(), [&](size_t id) { return is_claimed[id]; })) {
      std::for_each(path.begin(), path.end(), [&](size_t id) { is_claimed[id] = true; });
      paths.push_back(path);
    }
  }
  for (const std::vector<size_t>& path : paths) {
    for (size_t i = 0; i + 1 < path.size(); ++i) {
      groups[path.back()].earlier.push_back(std::exchange(groups[path[i]], {}));
    }
  }
  std::erase_if(groups,
                [](const Group& group) { return group.head == nullptr && group.tail.empty(); });
  return groups;
}

}  // namespace plumb
