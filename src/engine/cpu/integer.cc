// The integer operators, on their kernels.

#include <utility>

#include "engine/cpu/integer_operands.h"
#include "engine/cpu/integer_square.h"
#include "engine/cpu/lower.h"
#include "kernels/integer_images.h"
#include "kernels/integer_product.h"
#include "kernels/parallel.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/quantized/integer_ops.h"

namespace plumb {
namespace {

/// A step that becomes an IntegerProduct.
class ProductLowering {
 public:
  ProductLowering(Lowering& lowering, const Group& group, IntegerLayer::Parameters parameters)
      : lowering_(lowering),
        builder_(lowering.builder),
        group_(group),
        step_(*group.head),
        parameters_(std::move(parameters)),
        a_(lowering.view(step_.inputs[0])),
        late_zero_(lowering.view(InputList<Term>(step_.inputs)[2])) {}

  void lower_conv(const Conv& conv) {
    const View weights = lowering_.view(step_.inputs[1]);
    const int64_t groups = conv.groups();
    const int64_t channels = weights.shape[1];
    const int64_t filters = weights.shape[0] / groups;
    const Window window = conv.window(a_.shape, weights.shape);
    if (is_sliding_depthwise(lowering_, step_, window)) {
      lower_sliding_depthwise(lowering_, group_, window);
      return;
    }
    if (groups > 1 && channels == 1 && filters == 1) {
      lower_by_channel("integer depthwise", window, weights, false);
      return;
    }
    IntegerMatrices source = filter_matrices(parameters_, weights, groups);
    scheme_ = choose_scheme(builder_, parameters_, a_.dtype, weights, source);
    if (groups == 1 && lower_integer_winograd(lowering_, group_, window, scheme_)) {
      return;
    }
    const StagedWindows windows = frame(window, scheme_.overreads(channels));
    const bool by_lines = groups == 1 && windows.taps_touch();
    const int64_t depth = channels * (by_lines ? window.back().kernel : 1);
    source.run_length = depth;
    emit("integer conv", packed_levels(builder_, weights, scheme_, std::move(source)),
         channels_last(a_.rank()),
         {.rows = windows.starts(),
          .taps = windows.taps(by_lines),
          .depth = depth,
          .columns = filters,
          .a_matrices = {{groups, channels}},
          .b_matrices = {{groups, 1}},
          .side_by_side = true});
  }

  void lower_average(const Pool& pool) {
    const View one = builder_.constant(Tensor::scalar(int8_t{1}));
    lower_by_channel("integer pool", pool.window(a_.shape), one.broadcast_to({a_.shape[1], 1}),
                     true);
  }

  void lower_matmul() {
    View b = lowering_.view(step_.inputs[1]);
    const MatMulSizes sizes = MatMul::sizes(a_.shape, b.shape);
    const size_t batch_rank = sizes.batch.size();
    b = b.in_batch(sizes.batch);

    // A matrix that the batch repeats is packed once, and the last such axes only make A taller.
    IntegerMatrices source{.dtype = b.dtype,
                           .depth = {b.extent(batch_rank)},
                           .run_length = sizes.k,
                           .columns = b.extent(batch_rank + 1),
                           .zero_points = parameters_.weight_zeros};
    Extents b_matrices = b.extents(0, batch_rank);
    for (size_t axis = batch_rank; axis-- > 0;) {
      if (b.strides[axis] != 0) {
        b_matrices[axis].stride = count_of(source.matrices);
        source.matrices.insert(source.matrices.begin(), b.extent(axis));
      }
    }
    while (!b_matrices.empty() && b_matrices.back().stride == 0) {
      b_matrices.pop_back();
    }
    scheme_ = choose_scheme(builder_, parameters_, a_.dtype, b, source);
    stage_rows(sizes.k);
    a_ = (a_.rank() == 1 ? a_.with_new_axis(0) : a_).in_batch(sizes.batch);
    emit("integer matmul", packed_levels(builder_, b, scheme_, std::move(source)),
         row_major(lowering_.trace[step_.outputs[0]].rank()),
         {.rows = a_.extents(b_matrices.size(), batch_rank + 1),
          .depth = sizes.k,
          .columns = sizes.n,
          .a_matrices = a_.extents(0, b_matrices.size()),
          .b_matrices = b_matrices});
  }

 private:
  int32_t staged_zero() const { return parameters_.input_zero - scheme_.input_offset; }

  Staging input_form() const {
    return {a_.dtype, scheme_.input_type, scheme_.input_offset, staged_zero()};
  }

  StagedWindows frame(const Window& window, bool overreads) {
    StagedWindows windows(builder_, a_, window, input_form(), overreads, late_zero_);
    a_ = windows.image();
    return windows;
  }

  void stage_rows(int64_t depth) {
    if (a_.dtype != scheme_.input_type || scheme_.overreads(depth)) {
      a_ = staged_rows(builder_, a_, input_form());
    } else if (!a_.is_contiguous(a_.rank() - 1)) {
      a_ = builder_.dense(a_);
    }
  }

  void lower_by_channel(std::string kernel, const Window& window, const View& weights,
                        bool repeats_weights) {
    const IntegerMatrices source{.dtype = weights.dtype,
                                 .depth = weights.extents(kFirstSpatialAxis, weights.rank()),
                                 .columns = weights.extent(0),
                                 .zero_points = parameters_.weight_zeros};
    scheme_ = choose_scheme(builder_, parameters_, a_.dtype, weights, source, true);
    const StagedWindows windows = frame(window, a_.shape[1] % integer_kernels().lanes != 0);
    const View b = packed_levels(builder_, weights, scheme_, source);
    emit(std::move(kernel), b, channels_last(a_.rank()),
         {.rows = windows.starts(),
          .taps = windows.taps(),
          .columns = a_.shape[1],
          .repeats_weights = repeats_weights});
  }

  void emit(std::string kernel, const View& b, const AxisOrder& order, IntegerProductShape shape) {
    std::vector<View> operands = {a_, b, late_zero_};
    auto run = [product =
                    IntegerProduct(scheme_, std::move(shape), parameters_.rule, builder_.threads()),
                output = IntegerOutput(lowering_, group_, lowering_.trace.shape(step_.outputs[0]),
                                       order, operands),
                zero = staged_zero(), type = late_zero_.dtype](const StepArguments& arguments) {
      product.run({arguments.operands[0], reinterpret_cast<const int32_t*>(arguments.operands[1]),
                   output.results(arguments), zero + level_at(arguments.operands[2], type)},
                  arguments.pool);
    };
    builder_.emit(std::move(kernel), operands, std::move(run), lowering_.trace.macs(step_));
  }

  Lowering& lowering_;
  PlanBuilder& builder_;
  const Group& group_;
  const Trace::Step& step_;
  IntegerLayer::Parameters parameters_;
  IntegerScheme scheme_;
  View a_;
  View late_zero_;
};

View allocate_result(Lowering& lowering, const Trace::Step& step, const AxisOrder& order) {
  const Operand& output = lowering.trace[step.outputs[0]];
  View result = lowering.builder.allocate(output.dtype, output.shape, order);
  lowering.define(step.outputs[0], result);
  return result;
}

void lower_maximum(Lowering& lowering, const Trace::Step& step, const Pool& pool) {
  const View image = lowering.view(step.inputs[0]);
  const StagedWindows windows(lowering.builder, image, pool.window(image.shape),
                              {.to = image.dtype, .padding = lowest_level(image.dtype)},
                              image.shape[1] % IntegerProductShape::kSlack != 0);
  const LevelMaxima maxima{image.dtype, windows.starts(), windows.taps(), image.shape[1]};
  const View result = allocate_result(lowering, step, channels_last(image.rank()));
  lowering.builder.emit("integer pool", {windows.image(), result},
                        [maxima](const StepArguments& arguments) {
                          maxima.run(arguments.operands[0], arguments.operands[1], arguments.pool);
                        });
}

void lower_add(Lowering& lowering, const Trace::Step& step, const QuantizedSum& sum) {
  PlanBuilder& builder = lowering.builder;
  const AxisOrder order = lowering.view(step.inputs[0]).order();
  const View first = builder.in_order(lowering.view(step.inputs[0]), order);
  const View second = builder.in_order(lowering.view(step.inputs[1]), order);
  builder.emit("integer add", {first, second, allocate_result(lowering, step, order)},
               [sum, count = first.size()](const StepArguments& arguments) {
                 std::byte* const* operands = arguments.operands;
                 parallel_runs(arguments.pool, count, 1, [&](int64_t begin, int64_t end) {
                   sum.run(operands[0], operands[1], operands[2], begin, end);
                 });
               });
}

void lower_table(Lowering& lowering, const Trace::Step& step) {
  const AxisOrder order = lowering.view(step.inputs[0]).order();
  const View levels = lowering.builder.in_order(lowering.view(step.inputs[0]), order);
  const View result = allocate_result(lowering, step, order);
  const LevelTable table{levels.dtype, result.dtype, result.size()};
  lowering.builder.emit("integer table", {lowering.view(step.inputs[1]), levels, result},
                        [table](const StepArguments& arguments) {
                          std::byte* const* operands = arguments.operands;
                          table.run(operands[0], operands[1], operands[2], arguments.pool);
                        });
}

}  // namespace

void lower_integer_layer(Lowering& lowering, const Group& group) {
  const IntegerLayer::Parameters& layer = op_of<IntegerLayer>(*group.head)->parameters();
  ProductLowering product(lowering, group, layer);
  if (const auto* conv = dynamic_cast<const Conv*>(layer.product.get())) {
    product.lower_conv(*conv);
  } else {
    product.lower_matmul();
  }
}

bool lower_integer(Lowering& lowering, const Trace::Step& step) {
  if (const auto* pooling = op_of<IntegerPool>(step)) {
    const auto& [pool, zero, rule] = pooling->parameters();
    if (pooling->is_max()) {
      lower_maximum(lowering, step, *pool);
    } else {
      const Group alone{&step};
      ProductLowering(lowering, alone, {pool, zero, {0}, rule}).lower_average(*pool);
    }
  } else if (const auto* add = op_of<IntegerAdd>(step)) {
    lower_add(lowering, step, add->sum());
  } else if (op_of<IntegerTable>(step) != nullptr) {
    lower_table(lowering, step);
  } else {
    return false;
  }
  return true;
}

}  // namespace plumb
