// The fallback: an operator's own evaluation, on tensors that point into the plan's buffers.

#include "engine/cpu/lower.h"

namespace plumb {
namespace {

class PlainStep {
 public:
  PlainStep(std::shared_ptr<const PlainOp> op, size_t input_count, std::vector<Operand> operands)
      : op_(std::move(op)),
        input_count_(input_count),
        operands_(std::move(operands)),
        tensors_(operands_.size()) {}

  void operator()(const StepArguments& arguments) {
    for (size_t i = 0; i < tensors_.size(); ++i) {
      if (operands_[i] && (!tensors_[i] || tensors_[i].data() != arguments.operands[i])) {
        tensors_[i] = Tensor::borrow(operands_[i].dtype, operands_[i].shape, arguments.operands[i]);
      }
    }
    const std::span<Tensor> all = tensors_;
    op_->evaluate(std::span<const Tensor>(all.first(input_count_)), all.subspan(input_count_));
  }

 private:
  std::shared_ptr<const PlainOp> op_;
  size_t input_count_;
  std::vector<Operand> operands_;  // the inputs, and then the outputs
  Tensors tensors_;
};

}  // namespace

void emit_plainly(PlanBuilder& builder, const std::shared_ptr<const PlainOp>& op,
                  const std::vector<View>& views) {
  std::vector<Operand> operands;
  for (const View& view : views) {
    operands.push_back({view.dtype, view.shape});
  }
  builder.emit("plain " + op->type(), views, PlainStep(op, views.size() - 1, std::move(operands)));
}

void lower_plainly(Lowering& lowering, const Trace::Step& step) {
  const Trace& trace = lowering.trace;
  PlanBuilder& builder = lowering.builder;
  const bool reads_bits = step.op->traits().reads_bits;
  const auto is_bits = [&](Term term) { return reads_bits && is_narrow_float(trace.dtype(term)); };

  std::vector<View> views;
  std::vector<Operand> operands;
  const auto add = [&](Term term, const View& view) {
    views.push_back(view);
    operands.push_back({is_bits(term) ? trace.dtype(term) : view.dtype, view.shape});
  };
  for (const Term input : step.inputs) {
    const View view = lowering.view(input);
    add(input, is_bits(input) ? builder.narrowed(view, trace.dtype(input)) : builder.dense(view));
  }
  for (const Term output : step.outputs) {
    add(output, builder.allocate(is_bits(output) ? DType::UInt16 : trace.dtype(output),
                                 trace.shape(output)));
  }
  builder.emit("plain " + step.op->type(), views,
               PlainStep(step.op, step.inputs.size(), std::move(operands)), trace.macs(step));

  for (size_t i = 0; i < step.outputs.size(); ++i) {
    const Term output = step.outputs[i];
    const View& view = views[step.inputs.size() + i];
    if (is_bits(output)) {
      lowering.define(output, builder.widened(view, trace.dtype(output)));
    } else {
      builder.round(view, trace.dtype(output));
      lowering.define(output, view);
    }
  }
}

}  // namespace plumb
