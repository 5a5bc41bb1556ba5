// The groups that engine/attention.h has joined, as one dispatch.

#include <algorithm>

#include "engine/attention.h"
#include "engine/vulkan/lower.h"
#include "kernels/parallel.h"
#include "ops/nn/softmax.h"

namespace plumb::vulkan {
namespace {

constexpr int64_t kAttentionThreads = 64;
constexpr int64_t kQueryBlocks = 4;

/// One dispatch in place of three pays while they are short. Beyond this, a workgroup's scores
/// leave room for so few queries that tiled products are the better way.
constexpr int64_t kMostKeys = 512;
constexpr int64_t kLongestHead = 256;

/// In quads of keys. Lengths that are close share a pipeline.
int64_t pitch_for(int64_t keys) {
  return round_up(divide_up(keys, 4), 4) + 1;
}

/// As many as shared memory holds and the device's processors can spare, or 0.
int64_t queries_per_thread(const Adapter& adapter, const MatMulSizes& scores) {
  constexpr int64_t kQuadBytes = 16;
  int64_t chosen = 0;
  for (const int64_t count : {2, 4, 8}) {
    const int64_t queries = kQueryBlocks * count;
    const int64_t bytes = kQuadBytes * (queries * pitch_for(scores.n) + kAttentionThreads);
    const int64_t workgroups = element_count(scores.batch) * divide_up(scores.m, queries);
    if (bytes <= adapter.limits().maxComputeSharedMemorySize &&
        (chosen == 0 || (workgroups >= 2 * adapter.processors && queries < 2 * scores.m))) {
      chosen = count;
    }
  }
  return chosen;
}

Walk by_rows(const Shape& shape) {
  return {shape, row_major(shape.size())};
}

bool is_softmax(const Group& group) {
  return group.head != nullptr && op_of<Softmax>(*group.head) != nullptr;
}

/// The formula for the scores, up to the Softmax, or for the probabilities, from it on.
void add_stages(const Site& site, std::span<const Group> groups, Launch& launch) {
  FormulaWriter formula(launch, {});
  Value x = kArgument;
  Term rows;
  for (const Group& group : groups) {
    formula.set_walk(by_rows(site.trace().shape(group.last().outputs[0])));
    x = formula.append_tail(site.lowering, x, group.head != nullptr ? group.head->outputs[0] : rows,
                            group);
    rows = group.last().outputs[0];
  }
  formula.finish(x);
}

}  // namespace

bool suits_attention(const Adapter& adapter, const MatMulSizes& scores) {
  return scores.n <= kMostKeys && scores.k <= kLongestHead &&
         queries_per_thread(adapter, scores) > 0;
}

bool lower_attention(const Site& site) {
  const Trace& trace = site.trace();
  const std::vector<Group>& earlier = site.group.earlier;
  const Site first{site.lowering, site.builder, earlier.front()};
  const auto sizes_of = [&](const Trace::Step& step) {
    return MatMul::sizes(trace.shape(step.inputs[0]), trace.shape(step.inputs[1]));
  };
  const MatMulSizes scores = sizes_of(first.head());
  const MatMulSizes results = sizes_of(site.head());
  if (std::ranges::count_if(earlier, is_softmax) != 1 || results.n > kLongestHead) {
    return false;
  }
  const View queries = first.input(0).in_batch(scores.batch);
  const Walk walk = by_rows(site.result().shape);
  const int64_t each = queries_per_thread(site.builder.adapter(), scores);
  const int64_t heads = element_count(scores.batch);
  Launch launch{
      .shader = "attention",
      .kernel = "attention",
      .macs = trace.macs(first.head()) + trace.macs(site.head()),
      .workgroups = heads * divide_up(scores.m, kQueryBlocks * each),
      .threads = kAttentionThreads,
      .constants = {each, pitch_for(scores.n)},
      .arguments = {heads, scores.m, scores.n, scores.k, results.n},
      .operands = {walk(site.allocate_result(attention_result_order(queries, walk.shape.size()))),
                   {queries},
                   {transposed(first.input(1)).in_batch(scores.batch)},
                   {site.input(1).in_batch(results.batch)}}};
  const auto softmax = std::ranges::find_if(earlier, is_softmax);
  add_stages(site, {earlier.begin(), softmax}, launch);
  add_stages(site, {softmax, earlier.end()}, launch);
  FormulaWriter formula(launch, walk);
  site.finish_with_tail(formula, kArgument);
  site.builder.launch(std::move(launch));
  return true;
}

}  // namespace plumb::vulkan
