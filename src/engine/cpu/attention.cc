// The groups that engine/attention.h has joined, as one step.

#include "kernels/attention.h"

#include "engine/attention.h"
#include "engine/cpu/products.h"
#include "ops/nn/matmul.h"
#include "ops/nn/softmax.h"

namespace plumb {
namespace {

constexpr size_t kFirstSource = 5;

/// Adds the rounding of `start`, and the pointwise steps that follow it, if that is anything.
void add_stage(Lowering& lowering, Term start, const Group& group, std::vector<View>& sources,
               std::vector<RowStage>& stages) {
  const size_t first_source = sources.size();
  if (std::optional<Pointwise> pointwise = bind_to_rows(lowering, start, group, sources)) {
    stages.push_back({std::move(pointwise), first_source});
  }
}

std::vector<RowStage> score_stages(Lowering& lowering, const std::vector<Group>& groups,
                                   std::vector<View>& sources) {
  std::vector<RowStage> stages;
  Term rows;
  for (const Group& group : groups) {
    if (group.head == nullptr) {
      add_stage(lowering, rows, group, sources, stages);
    } else if (op_of<Softmax>(*group.head) != nullptr) {
      stages.emplace_back();
      add_stage(lowering, group.head->outputs[0], group, sources, stages);
    } else if (op_of<MatMul>(*group.head) != nullptr) {
      add_stage(lowering, group.head->outputs[0], group, sources, stages);
    }
    rows = group.last().outputs[0];
  }
  return stages;
}

}  // namespace

void lower_attention(Lowering& lowering, const Group& group) {
  PlanBuilder& builder = lowering.builder;
  const Trace& trace = lowering.trace;
  const Trace::Step& first = *group.earlier.front().head;
  const Trace::Step& second = *group.head;
  const MatMulSizes scores =
      MatMul::sizes(trace.shape(first.inputs[0]), trace.shape(first.inputs[1]));
  const MatMulSizes results =
      MatMul::sizes(trace.shape(second.inputs[0]), trace.shape(second.inputs[1]));

  const View q = left_matrices(builder, lowering.view(first.inputs[0]), scores.batch);
  const PackedMatrices k = right_matrices(builder, lowering.view(first.inputs[1]), scores.batch);
  const PackedMatrices v = right_matrices(builder, lowering.view(second.inputs[1]), results.batch);
  const Shape& shape = trace.shape(second.outputs[0]);
  const View result =
      builder.allocate(DType::Float32, shape, attention_result_order(q, shape.size()));

  std::vector<View> sources;
  AttentionShape problem{.q_heads = q.extents(0, scores.batch.size()),
                         .k_heads = k.matrices,
                         .v_heads = v.matrices,
                         .result_heads = result.extents(0, results.batch.size()),
                         .queries = q.extent(scores.batch.size()),
                         .result_stride = result.strides[results.batch.size()],
                         .depth = scores.k,
                         .keys = scores.n,
                         .value_size = results.n,
                         .score_stages = score_stages(lowering, group.earlier, sources)};
  add_stage(lowering, second.outputs[0], group, sources, problem.result_stages);

  Attention attention(std::move(problem));
  const View scratch =
      builder.allocate(DType::Float32, {builder.threads(), attention.scratch_size()});
  std::vector<View> operands = {q, k.view, v.view, result, scratch};
  operands.insert(operands.end(), sources.begin(), sources.end());
  auto run = [attention = std::move(attention)](const StepArguments& arguments) {
    attention.run({arguments.floats(0), arguments.floats(1), arguments.floats(2),
                   arguments.floats(3), arguments.floats(4), arguments.operands + kFirstSource},
                  arguments.pool);
  };
  builder.emit("attention", operands, std::move(run), trace.macs(first) + trace.macs(second));
  lowering.define(group.last().outputs[0], result);
}

}  // namespace plumb
