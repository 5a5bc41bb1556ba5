// Products and lookups that read constant weights in the form in which the model holds them.

#include <fmt/core.h>

#include "engine/cpu/products.h"
#include "engine/cpu/quantized_matrix.h"
#include "kernels/block_reader.h"
#include "kernels/float_weights.h"
#include "kernels/rounded_product.h"
#include "ops/array/gather.h"
#include "ops/half_arithmetic.h"
#include "ops/microsoft/packed_weights.h"
#include "ops/quantized/quantize.h"
#include "ops/registry.h"

namespace plumb {
namespace {

/// The left side of a product by one matrix, as rows that are evenly spaced.
struct LeftRows {
  View view;
  Extent rows;
};

LeftRows left_rows(PlanBuilder& builder, View a) {
  if (!a.is_contiguous(a.rank() - 1) || merged(a.extents(0, a.rank() - 1)).size() > 1) {
    a = builder.dense(a);
  }
  const Extents rows = merged(a.extents(0, a.rank() - 1));
  return {a, rows.empty() ? Extent() : rows.front()};
}

template <typename Product>
void emit_product(Lowering& lowering, const Group& group, const std::string& kernel,
                  Product product, const View& a, const View& weights) {
  PlanBuilder& builder = lowering.builder;
  const View result =
      builder.allocate(DType::Float32, lowering.trace.shape(group.head->outputs[0]));
  const View scratch = builder.allocate(DType::UInt8, {product.scratch_bytes()});
  std::vector<View> operands = {a, weights, result, scratch};
  Tail tail(lowering, group, {result, row_major(result.rank())}, operands);
  auto run = [product = std::move(product), tail = std::move(tail)](const StepArguments& given) {
    product.run({given.floats(0), given.operands[1], given.floats(2), given.operands[3],
                 tail.finish(given), tail.epilogue(given)},
                given.pool);
  };
  builder.emit(kernel, operands, std::move(run), lowering.trace.macs(*group.head));
}

void emit_in_floats(Lowering& lowering, const Group& group, const std::string& kernel,
                    std::shared_ptr<const WeightReader> reader, const View& weights) {
  const Shape& shape = lowering.trace.shape(group.head->inputs[1]);
  const LeftRows a = left_rows(lowering.builder, left_of_product(lowering, *group.head));
  emit_product(
      lowering, group, kernel,
      WeightProduct({a.rows, shape[0], shape[1]}, std::move(reader), lowering.builder.threads()),
      a.view, weights);
}

void lower_quantized_product(Lowering& lowering, const Group& group,
                             const QuantizedMatrix& weights) {
  const std::string kernel = fmt::format("matmul {}-bit", weights.layout.bits);
  if (op_of<RoundedMatMul>(*group.head) == nullptr) {
    emit_in_floats(lowering, group, kernel, read_blocks(weights.layout), weights.bytes);
    return;
  }
  const LeftRows a = left_rows(lowering.builder, lowering.view(group.head->inputs[0]));
  emit_product(lowering, group, kernel + " by int8", RoundedProduct(a.rows, weights.layout), a.view,
               weights.bytes);
}

/// `matrix` on the float16 constant from which it was made, if that only lost its subnormals.
/// Otherwise absent.
View before_flush(const PlanBuilder& builder, View matrix) {
  const FoldedStep* folded = builder.origin_of(matrix);
  if (folded == nullptr || folded->op->type() != kFlushToHalf) {
    return {};
  }
  const View& source = folded->inputs[0];
  if (builder.constant_of(source).dtype() != DType::Float16 ||
      !source.is_dense(row_major(source.rank()))) {
    return {};
  }
  matrix.buffer = source.buffer;
  matrix.offset += source.offset;
  return matrix;
}

View take_rows(PlanBuilder& builder, const View& table, const View& indices) {
  Shape shape = indices.shape;
  shape.insert(shape.end(), table.shape.begin() + 1, table.shape.end());
  const DType stored = builder.constant_of(table).dtype();
  const View rows = builder.allocate(is_narrow_float(stored) ? DType::UInt16 : stored, shape);
  const std::vector<View> operands = {builder.as_stored(table), builder.dense(indices), rows};
  emit_plainly(builder, std::static_pointer_cast<const PlainOp>(make_op({.type = "Gather"})),
               operands);
  return is_narrow_float(stored) ? builder.widened(rows, stored) : rows;
}

/// The same DequantizeLinear, for the chosen rows of a table alone, which are given as a list.
View dequantize_rows(PlanBuilder& builder, const FoldedStep& folded, const View& indices) {
  const bool is_by_row =
      folded.op->attribute<int64_t>("block_size", 0) > 0 || scale_axis(*folded.op, 2) == size_t{0};
  std::vector<View> operands;
  for (const View& input : folded.inputs) {
    const bool has_rows = input && (operands.empty() || (is_by_row && input.size() > 1));
    operands.push_back(has_rows ? take_rows(builder, builder.dense(input), indices)
                                : builder.dense(input));
  }
  operands.push_back(builder.allocate(DType::Float32, operands.front().shape));
  emit_plainly(builder, folded.op, operands);
  return operands.back();
}

bool dequantizes_table(const FoldedStep& folded, const View& table) {
  const bool has_blocks_of_rows = folded.op->attribute<int64_t>("block_size", 0) > 0 &&
                                  folded.inputs[1].shape != Shape() &&
                                  folded.inputs[1].shape.front() != table.shape.front();
  return is_dequantize(*folded.op) && table.rank() == 2 && folded.inputs[0].shape == table.shape &&
         !has_blocks_of_rows;
}

}  // namespace

bool lower_weight_product(Lowering& lowering, const Group& group) {
  PlanBuilder& builder = lowering.builder;
  const View matrix = lowering.view(group.head->inputs[1]);
  if (!builder.is_constant(matrix) || matrix.rank() != 2 ||
      group.head->op->spec().accumulator != DType::Float32) {
    return false;
  }
  if (const std::optional<QuantizedMatrix> quantized = as_quantized_matrix(builder, matrix)) {
    lower_quantized_product(lowering, group, *quantized);
    return true;
  }
  const View unflushed = before_flush(builder, matrix);
  const View& held = unflushed ? unflushed : matrix;
  const DType dtype = builder.constant_of(held).dtype();
  if ((held.strides[0] != 1 && held.strides[1] != 1) ||
      (dtype == DType::Float32 && builder.packs_weights())) {
    return false;
  }
  const FloatMatrix floats{dtype, held.extent(0), held.extent(1), static_cast<bool>(unflushed)};
  emit_in_floats(lowering, group, "matmul", read_in_place(floats), builder.as_stored(held));
  return true;
}

bool lower_lookup(Lowering& lowering, const Trace::Step& step) {
  PlanBuilder& builder = lowering.builder;
  const auto* gather = op_of<GatherOp>(step);
  const View table = lowering.view(step.inputs[0]);
  if (gather == nullptr || !builder.is_constant(table) || gather->axis(table.rank()) != 0 ||
      !table.is_dense(row_major(table.rank()))) {
    return false;
  }
  const View indices = lowering.view(step.inputs[1]);
  const DType stored = builder.constant_of(table).dtype();
  if (const FoldedStep* folded = builder.origin_of(table);
      folded != nullptr && dequantizes_table(*folded, table)) {
    const View rows =
        dequantize_rows(builder, *folded, builder.reshaped(indices, {indices.size()}));
    builder.round(rows, stored);
    lowering.define(step.outputs[0], builder.reshaped(rows, lowering.trace.shape(step.outputs[0])));
    return true;
  }
  if (is_narrow_float(stored)) {
    lowering.define(step.outputs[0], take_rows(builder, table, indices));
  }
  return is_narrow_float(stored);
}

}  // namespace plumb
