#include "generation/score_stages.h"

#include <map>

#include "engine/formula.h"
#include "engine/fusion.h"
#include "engine/view.h"
#include "ops/array/reshape.h"
#include "support/error.h"

namespace plumb {

class ScoreStages::Builder {
 public:
  explicit Builder(const LengthProbe& probe) : probe_(probe), graph_(probe.graph()) {}

  std::optional<ScoreStages> build(const AttentionSite& site) && {
    start_stage(graph_.node(site.scoring).outputs[0]);
    for (const NodeId id : site.between) {
      if (!add(graph_.node(id))) {
        return std::nullopt;
      }
    }
    finish_stage();
    return std::move(built_);
  }

 private:
  using Slot = PointwiseProgram::Slot;

  Term term_like(ValueId id) { return trace_.add({probe_[id].dtype, probe_[id].shape}); }

  void start_stage(ValueId rows) {
    program_ = {};
    terms_.clear();
    first_step_ = trace_.steps().size();
    first_source_ = built_.layout_.size();
    built_.layout_.emplace_back();
    define(rows, add_rounding(program_.input(0), probe_[rows].dtype, program_));
  }

  void finish_stage() {
    program_.finish(slots_.at(terms_.at(last_).index));
    if (program_.instructions().size() > 1) {
      const size_t inputs = built_.layout_.size() - first_source_;
      built_.stages_.push_back(
          {Pointwise{program_, std::vector<PointwiseInput>(inputs)}, first_source_});
    }
  }

  void define(ValueId id, Slot slot) {
    last_ = id;
    terms_[id] = term_like(id);
    slots_[terms_[id].index] = slot;
  }

  /// `rank` is that of the scores where the node reads it.
  Term term_of(ValueId id, size_t rank) {
    if (id == kNone || terms_.contains(id)) {
      return id == kNone ? Term() : terms_.at(id);
    }
    if (const Tensor& constant = graph_.constant(id); constant.size() == 1) {
      return trace_.constant(constant);
    }
    const Term term = term_like(id);
    slots_[term.index] = program_.input(built_.layout_.size() - first_source_);
    built_.layout_.push_back({built_.operands_.size(), rank == 3});
    built_.operands_.push_back(id);
    return term;
  }

  bool add(const Node& node) {
    const ValueId result = node.outputs[0];
    if (node.op->is("Softmax") || dynamic_cast<const ReshapingOp*>(node.op.get()) != nullptr) {
      if (node.inputs[0] != last_) {
        return false;
      }
      if (node.op->is("Softmax")) {
        finish_stage();
        built_.stages_.emplace_back();
        start_stage(result);
      } else {
        define(result, slots_.at(terms_.at(last_).index));
      }
      return true;
    }
    Terms inputs;
    for (const ValueId id : node.inputs) {
      // An activation from outside this stage may be scores that no longer exist.
      if (id != kNone && !terms_.contains(id) && (!probe_[id] || probe_.is_activation(id))) {
        return false;
      }
      inputs.push_back(term_of(id, probe_[result].rank()));
    }
    const size_t first = trace_.steps().size();
    terms_[result] = trace_.apply(node.op, inputs).front();
    last_ = result;
    return add_steps_from(first);
  }

  bool add_steps_from(size_t first) {
    const std::function<Slot(Term)> slot_of = [this](Term term) {
      const Tensor& known = trace_[term].value;
      return known ? program_.constant(static_cast<float>(known.to_double()))
                   : slots_.at(term.index);
    };
    for (size_t i = first; i < trace_.steps().size(); ++i) {
      const Trace::Step& step = trace_.steps()[i];
      if (i - first_step_ >= Group::kLongestTail || !has_formula(trace_, step)) {
        return false;
      }
      slots_[step.outputs[0].index] = add_formula(trace_, step, slot_of, program_);
    }
    return true;
  }

  const LengthProbe& probe_;
  const Graph& graph_;
  ScoreStages built_;
  Trace trace_;
  std::map<size_t, Slot> slots_;  // by term

  // Of the present stage.
  PointwiseProgram program_;
  std::map<ValueId, Term> terms_;
  ValueId last_ = kNone;
  size_t first_step_ = 0;
  size_t first_source_ = 0;
};

std::optional<ScoreStages> ScoreStages::of(const LengthProbe& probe, const AttentionSite& site) {
  return Builder(probe).build(site);
}

void ScoreStages::bind(const Shape& scores, std::span<const Tensor> operands) {
  sources_.assign(layout_.size(), nullptr);
  for (RowStage& stage : stages_) {
    if (!stage.pointwise) {
      continue;
    }
    Pointwise& pointwise = *stage.pointwise;
    pointwise.columns = scores.back();
    for (size_t i = 1; i < pointwise.inputs.size(); ++i) {
      const Source& source = layout_[stage.first_source + i];
      const Tensor& operand = operands[source.operand];
      const Shape shape =
          source.joins_heads ? Shape{scores[0] * scores[1], scores[2], scores[3]} : scores;
      if (broadcast(operand.shape(), shape) != shape) {
        fail(ErrorKind::BadShape, "a mask of shape {} does not fit scores of shape {}",
             to_string(operand.shape()), to_string(shape));
      }
      const View view = View::dense(0, operand.dtype(), operand.shape(), row_major(operand.rank()))
                            .broadcast_to(shape);
      pointwise.inputs[i] = {merged(view.extents(0, shape.size() - 1)),
                             shape.back() == 1 ? 1 : view.strides.back(), operand.dtype()};
      sources_[stage.first_source + i] = operand.data();
    }
  }
}

}  // namespace plumb
