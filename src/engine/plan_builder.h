#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/plan.h"
#include "kernels/panels.h"

namespace plumb {

/// A step whose inputs are all constants, and whose result is made only if something reads it.
struct FoldedStep {
  std::shared_ptr<const PlainOp> op;
  std::vector<View> inputs;
};

/// Collects a plan's buffers and steps. Operations on constants go through the weight cache, and
/// emit no step. A device's builder also has buffers there, and decides where new ones go.
class PlanBuilder {
 public:
  PlanBuilder(const EngineOptions& options, ThreadPool& pool)
      : weights_(*options.weights), packs_weights_(options.packs_weights), pool_(pool) {}
  PlanBuilder(const PlanBuilder&) = delete;
  PlanBuilder& operator=(const PlanBuilder&) = delete;
  virtual ~PlanBuilder() = default;

  int threads() const { return pool_.threads(); }
  ThreadPool& pool() { return pool_; }
  WeightCache& weights() { return weights_; }
  bool packs_weights() const { return packs_weights_; }

  /// A dense buffer in the arena, in the type that carries `dtype`.
  virtual View allocate(DType dtype, const Shape& shape, const AxisOrder& order);
  View allocate(DType dtype, const Shape& shape);
  View constant(const Tensor& tensor);
  View constant(const Constant& elements, const Shape& shape);

  /// The buffers made from now on have this id or higher.
  BufferId next_buffer() const { return buffers_.size(); }
  size_t step_count() const { return steps_.size(); }

  /// Whether `view` is the whole of a buffer in the arena, in some order.
  bool fills_its_buffer(const View& view) const;

  /// Aliases the buffer of `part` onto `place`, so that the steps that write or read it use `place`
  /// and no copy is needed. Returns false, changing nothing, unless `part` fills its buffer and
  /// `place` is on the host too, with the same dense layout.
  bool move_into(const View& part, const View& place);

  /// Takes the buffer of `view` out of the arena. Each run supplies its address.
  BufferId move_outside(const View& view);

  bool is_constant(const View& view) const;
  bool is_on_device(const View& view) const;

  /// These take a constant view.
  const Constant& constant_of(const View& view) const {
    return buffers_[view.buffer].buffer.constant;
  }
  const Tensor& storage(const View& view) const;
  Tensor tensor_of(const View& view);
  View rounded(const View& view, DType narrow);
  bool is_finite(const View& view);

  /// The type in which steps will find the elements of a view.
  virtual DType stored_type(const View& view) const {
    return is_constant(view) ? constant_of(view).dtype() : view.dtype;
  }

  /// The same elements, but with narrow floats as their bits, so that no step widens them all.
  View as_stored(View view) const;

  /// The step that gives the constant under a view, so that a kernel can read its inputs instead.
  /// Null if there is none.
  const FoldedStep* origin_of(const View& view) const { return buffers_[view.buffer].origin.get(); }
  void set_origin(const View& view, FoldedStep step);

  /// The one number that a constant float view holds, if that is what it is.
  std::optional<float> scalar_of(const View& view) const;

  /// The nodes on whose behalf the next steps run.
  void work_for(std::vector<NodeId> nodes) { nodes_ = std::move(nodes); }
  const std::vector<NodeId>& nodes() const { return nodes_; }

  /// Adds a step. It must name every view that it reads or writes.
  Step& emit(std::string kernel, const std::vector<View>& operands, StepFunction run,
             int64_t macs = 0);

  virtual void copy(const View& from, const View& to);

  /// Copies floats or levels into a larger view, starting `before` elements along each axis, and
  /// fills the rest of it with `value`.
  void copy_with_border(const View& from, View to, const Shape& before, float value);

  /// A copy that nothing else reads.
  View clone(const View& view, const AxisOrder& order);

  /// `view` itself if it is dense in that order. Otherwise a copy, which is made once.
  View in_order(const View& view, const AxisOrder& order);
  View dense(const View& view) { return in_order(view, row_major(view.rank())); }
  View reshaped(const View& view, const Shape& shape);

  /// Call before `view` is modified, so that it and its cached copies no longer stand in for each
  /// other.
  virtual void forget_copies(const View& view);

  /// The matrices that start at `view`, in panels.
  View packed(const View& view, const MatrixSource& source);

  /// Convert between narrow floats as stored, in a dense uint16 view, and the float32 that kernels
  /// compute on.
  View widened(const View& bits, DType narrow);
  View narrowed(const View& view, DType narrow);

  /// Rounds a dense view in place, if `dtype` is a narrow float.
  void round(const View& view, DType dtype);

  /// Moves the steps and buffers into `plan`, and lays out its arena.
  virtual void finish(Plan& plan) &&;

 protected:
  BufferId add_buffer(Buffer::Place place, size_t bytes);
  size_t bytes_of(BufferId id) const { return buffers_[id].buffer.bytes; }

 private:
  struct Slot {
    Buffer buffer;
    mutable Tensor storage;  // a constant's elements, once the planning has needed them
    std::vector<std::pair<View, View>> copies;
    BufferId original = kNone;
    std::unique_ptr<const FoldedStep> origin;
    Step::Address host;  // where it has been moved into another buffer
    size_t first_step = kNone;
    size_t last_step = kNone;
  };

  Step::Address address_of(const View& view);
  void follow_moves();

  WeightCache& weights_;
  bool packs_weights_;
  ThreadPool& pool_;
  std::vector<Slot> buffers_;
  std::vector<Step> steps_;
  std::vector<NodeId> nodes_;
};

}  // namespace plumb
