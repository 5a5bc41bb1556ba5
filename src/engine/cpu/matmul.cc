#include "ops/nn/matmul.h"

#include "engine/cpu/products.h"
#include "kernels/row_product.h"
#include "ops/microsoft/packed_weights.h"

namespace plumb {
namespace {

template <typename Product>
StepFunction step_for(Product product, Tail tail) {
  return [product = std::move(product), tail = std::move(tail)](const StepArguments& arguments) {
    product.run({arguments.floats(0), arguments.floats(1), arguments.floats(2),
                 tail.finish(arguments), tail.epilogue(arguments)},
                arguments.pool);
  };
}

}  // namespace

View left_of_product(Lowering& lowering, const Trace::Step& step) {
  const auto product = std::dynamic_pointer_cast<const RoundedMatMul>(step.op);
  if (!product) {
    return lowering.view(step.inputs[0]);
  }
  PlanBuilder& builder = lowering.builder;
  const View rows = builder.dense(lowering.view(step.inputs[0]));
  View rounded = builder.allocate(DType::Float32, rows.shape);
  builder.emit("round", {rows, rounded}, [product, shape = rows.shape](const StepArguments& given) {
    const Tensor result =
        product->rounded(Tensor::borrow(DType::Float32, shape, given.operands[0]));
    std::copy_n(result.data(), result.byte_size(), given.operands[1]);
  });
  return rounded;
}

View left_matrices(PlanBuilder& builder, View a, const Shape& batch) {
  if (!a.is_contiguous(a.rank() - 1)) {
    a = builder.dense(a);
  }
  return (a.rank() == 1 ? a.with_new_axis(0) : a).in_batch(batch);
}

PackedMatrices right_matrices(PlanBuilder& builder, View b, const Shape& batch) {
  b = (b.rank() == 1 ? b.with_new_axis(1) : b).in_batch(batch);
  MatrixSource source{{}, {b.extent(batch.size())}, b.extent(batch.size() + 1)};
  Extents matrices = b.extents(0, batch.size());
  for (size_t axis = batch.size(); axis-- > 0;) {
    if (b.strides[axis] != 0) {
      matrices[axis].stride = count_of(source.matrices);
      source.matrices.insert(source.matrices.begin(), b.extent(axis));
    }
  }
  return {builder.packed(b, source), matrices};
}

void emit_gemm(Lowering& lowering, const Group& group, std::string kernel, GemmShape shape,
               const View& a, const View& b, const ProductResult& result) {
  shape.half_sums = group.head->op->spec().accumulator == DType::Float16;
  shape.c_gap = result.gap;
  std::vector<View> operands = {a, b, result.view};
  Tail tail(lowering, group, result, operands);
  StepFunction run =
      RowProduct::can_run(shape)
          ? step_for(RowProduct(std::move(shape)), std::move(tail))
          : step_for(Gemm(std::move(shape), lowering.builder.threads()), std::move(tail));
  lowering.builder.emit(std::move(kernel), operands, std::move(run),
                        lowering.trace.macs(*group.head));
}

void lower_matmul(Lowering& lowering, const Group& group) {
  if (lower_weight_product(lowering, group)) {
    return;
  }
  PlanBuilder& builder = lowering.builder;
  const Trace::Step& step = *group.head;
  const Shape& right = lowering.trace.shape(step.inputs[1]);
  const MatMulSizes sizes = MatMul::sizes(lowering.trace.shape(step.inputs[0]), right);
  const View a = left_matrices(builder, left_of_product(lowering, step), sizes.batch);
  PackedMatrices b = right_matrices(builder, lowering.view(step.inputs[1]), sizes.batch);

  // The batch axes over which B stays the same only make A taller.
  while (!b.matrices.empty() && b.matrices.back().stride == 0) {
    b.matrices.pop_back();
  }
  const size_t split = b.matrices.size();
  GemmShape shape{.rows = a.extents(split, sizes.batch.size() + 1),
                  .depth = sizes.k,
                  .columns = sizes.n,
                  .a_matrices = a.extents(0, split),
                  .b_matrices = b.matrices};

  const View result = builder.allocate(DType::Float32, lowering.trace.shape(step.outputs[0]));
  emit_gemm(lowering, group, "matmul", std::move(shape), a, b.view,
            {result, row_major(result.rank()), right.size() == 1 ? 0U : 1U});
}

}  // namespace plumb
