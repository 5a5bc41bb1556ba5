#include "ops/nn/matmul.h"

#include "engine/lower/products.h"

namespace plumb {
namespace {

/// `view`, which ends in a matrix, with `batch` before that.
View in_batch(const View& view, Shape batch) {
  batch.insert(batch.end(), view.shape.end() - 2, view.shape.end());
  return view.broadcast_to(batch);
}

}  // namespace

void emit_gemm(Lowering& lowering, const Group& group, std::string kernel, GemmShape shape,
               const View& a, const View& b, const ProductResult& result) {
  shape.half_sums = group.head->op->spec().accumulator == DType::Float16;
  std::vector<View> operands = {a, b, result.view};
  Tail tail(lowering, group, result, operands);
  auto run = [gemm = Gemm(std::move(shape), lowering.builder.threads()),
              tail = std::move(tail)](const StepArguments& arguments) {
    gemm.run({arguments.floats(0), arguments.floats(1), arguments.floats(2), tail.finish(arguments),
              tail.epilogue(arguments)},
             arguments.pool);
  };
  lowering.builder.emit(std::move(kernel), operands, std::move(run),
                        lowering.trace.macs(*group.head));
}

void lower_matmul(Lowering& lowering, const Group& group) {
  PlanBuilder& builder = lowering.builder;
  const Trace::Step& step = *group.head;
  View a = lowering.view(step.inputs[0]);
  View b = lowering.view(step.inputs[1]);
  const MatMulSizes sizes = MatMul::sizes(a.shape, b.shape);
  const size_t batch_rank = sizes.batch.size();
  const bool b_is_vector = b.rank() == 1;
  if (!a.is_contiguous(a.rank() - 1)) {
    a = builder.dense(a);
  }
  a = in_batch(a.rank() == 1 ? a.with_new_axis(0) : a, sizes.batch);
  b = in_batch(b_is_vector ? b.with_new_axis(1) : b, sizes.batch);

  // A matrix that the batch repeats is packed once.
  MatrixSource source{{}, {b.extent(batch_rank)}, b.extent(batch_rank + 1)};
  Extents b_matrices = b.extents(0, batch_rank);
  for (size_t axis = batch_rank; axis-- > 0;) {
    if (b.strides[axis] != 0) {
      b_matrices[axis].stride = count_of(source.matrices);
      source.matrices.insert(source.matrices.begin(), b.extent(axis));
    }
  }

  // The batch axes over which B stays the same only make A taller.
  size_t split = batch_rank;
  while (split > 0 && b.strides[split - 1] == 0) {
    --split;
  }
  b_matrices.resize(split);
  GemmShape shape{.rows = a.extents(split, batch_rank + 1),
                  .depth = sizes.k,
                  .columns = sizes.n,
                  .a_matrices = a.extents(0, split),
                  .b_matrices = b_matrices};

  const View packed = builder.packed(b, source);
  const View result = builder.allocate(DType::Float32, lowering.trace.shape(step.outputs[0]));
  emit_gemm(lowering, group, "matmul", std::move(shape), a, packed,
            {result, row_major(result.rank()), b_is_vector ? 0U : 1U});
}

}  // namespace plumb
