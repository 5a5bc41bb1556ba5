#include "engine/plan_builder.h"

#include <algorithm>
#include <utility>

#include "engine/arena.h"
#include "engine/weight_cache.h"
#include "kernels/rounding.h"
#include "kernels/statistics.h"

namespace plumb {
namespace {

using Form = WeightCache::Form;

/// A plan holds smaller constants itself, which spares each step looking them up.
constexpr size_t kLeastEvictableBytes = size_t{64} << 10U;

const float* floats_of(const Tensor& tensor) {
  return tensor.values<float>().data();
}

size_t length_of(const Tensor& tensor) {
  return static_cast<size_t>(tensor.size());
}

/// `tensor` in the type that carries it.
Tensor carried(const Tensor& tensor) {
  if (!is_narrow_float(tensor.dtype())) {
    return tensor;
  }
  Tensor wide = Tensor::uninitialized(DType::Float32, tensor.shape());
  widen_floats(tensor.dtype(), tensor.data(), wide.mutable_values<float>().data(), length_of(wide));
  return wide;
}

/// All of `source`, as it is carried, for a form of `used` of its elements. Where other forms will
/// need the rest, it is kept for them.
Tensor carried(const Constant& source, int64_t used, ThreadPool& pool) {
  return carried(used < source.size() ? source.get(pool) : source.get_in_passing(pool));
}

void describe(const Extents& extents, std::vector<int64_t>& details) {
  details.push_back(std::ssize(extents));
  for (const Extent& extent : extents) {
    details.insert(details.end(), {extent.size, extent.stride});
  }
}

int64_t byte_offset(const View& view) {
  return view.offset * static_cast<int64_t>(size_of(view.dtype));
}

}  // namespace

BufferId PlanBuilder::add_buffer(Buffer::Place place, size_t bytes) {
  buffers_.push_back({.buffer = {.place = place, .bytes = bytes}});
  return buffers_.size() - 1;
}

View PlanBuilder::allocate(DType dtype, const Shape& shape, const AxisOrder& order) {
  const size_t bytes = static_cast<size_t>(element_count(shape)) * size_of(carrier_of(dtype));
  return View::dense(add_buffer(Buffer::Place::Arena, bytes), carrier_of(dtype), shape, order);
}

View PlanBuilder::allocate(DType dtype, const Shape& shape) {
  return allocate(dtype, shape, row_major(shape.size()));
}

View PlanBuilder::constant(const Tensor& tensor) {
  return constant(Constant(tensor), tensor.shape());
}

View PlanBuilder::constant(const Constant& elements, const Shape& shape) {
  buffers_.push_back({.buffer = {.place = Buffer::Place::Constant, .constant = elements}});
  return View::dense(buffers_.size() - 1, carrier_of(elements.dtype()), shape,
                     row_major(shape.size()));
}

bool PlanBuilder::fills_its_buffer(const View& view) const {
  const Buffer& buffer = buffers_[view.buffer].buffer;
  return buffer.place == Buffer::Place::Arena && buffers_[view.buffer].host.buffer == kNone &&
         view.is_dense(view.order()) &&
         static_cast<size_t>(view.size()) * size_of(view.dtype) == buffer.bytes;
}

bool PlanBuilder::move_into(const View& part, const View& place) {
  if (part.size() == 0 || part.buffer >= place.buffer || !fills_its_buffer(part) ||
      is_on_device(place) || !place.is_dense(part.order())) {
    return false;
  }
  buffers_[part.buffer].host = {place.buffer, byte_offset(place)};
  return true;
}

BufferId PlanBuilder::move_outside(const View& view) {
  buffers_[view.buffer].buffer.place = Buffer::Place::Outside;
  return view.buffer;
}

bool PlanBuilder::is_constant(const View& view) const {
  return view && buffers_[view.buffer].buffer.place == Buffer::Place::Constant;
}

bool PlanBuilder::is_on_device(const View& view) const {
  return view && buffers_[view.buffer].buffer.place == Buffer::Place::Device;
}

const Tensor& PlanBuilder::storage(const View& view) const {
  const Slot& slot = buffers_[view.buffer];
  if (!slot.storage) {
    slot.storage = slot.buffer.constant.get(pool_);
  }
  return slot.storage;
}

Tensor PlanBuilder::tensor_of(const View& view) {
  const View whole = dense(view);
  const Tensor& source = storage(whole);
  if (whole.size() == source.size()) {
    return source.reshaped(whole.shape);  // which leaves deferred elements where they are
  }
  return Tensor::borrow(source.dtype(), whole.shape,
                        source.data() + static_cast<size_t>(whole.offset) * size_of(source.dtype()),
                        source.owner());
}

View PlanBuilder::rounded(const View& view, DType narrow) {
  const Constant source = constant_of(view);
  const auto make = [source, narrow](ThreadPool& pool) {
    Tensor made = Tensor::uninitialized(narrow, {source.size()});
    narrow_floats(narrow, floats_of(carried(source.get_in_passing(pool))), made.mutable_data(),
                  length_of(made));
    return made;
  };
  const Constant result = weights_.derive(
      {{source}, Form::Rounded, {static_cast<int64_t>(narrow)}, narrow, source.size(), make},
      pool_);
  View same_layout = view;
  same_layout.buffer = constant(result, {result.size()}).buffer;
  return same_layout;
}

bool PlanBuilder::is_finite(const View& view) {
  const Constant source = constant_of(view);
  const auto make = [source](ThreadPool& pool) {
    const Tensor floats = carried(source.get_in_passing(pool));
    const ValueSummary summary = summarize(floats_of(floats), length_of(floats));
    return Tensor::scalar(summary.nans + summary.infinities == 0);
  };
  const Constant answer =
      weights_.derive({{source}, Form::IsFinite, {}, DType::Bool, 1, make}, pool_);
  return answer.get(pool_).values<bool>()[0];
}

View PlanBuilder::as_stored(View view) const {
  view.dtype = is_narrow_float(constant_of(view).dtype()) ? DType::UInt16 : view.dtype;
  return view;
}

void PlanBuilder::set_origin(const View& view, FoldedStep step) {
  buffers_[view.buffer].origin = std::make_unique<const FoldedStep>(std::move(step));
}

std::optional<float> PlanBuilder::scalar_of(const View& view) const {
  if (!is_constant(view) || view.dtype != DType::Float32 || view.size() != 1) {
    return std::nullopt;
  }
  const Tensor& source = storage(view);
  if (source.dtype() == DType::Float32) {
    return floats_of(source)[view.offset];
  }
  float value = 0;
  widen_floats(source.dtype(), source.data() + view.offset * sizeof(uint16_t), &value, 1);
  return value;
}

Step::Address PlanBuilder::address_of(const View& view) {
  if (!view) {
    return {};
  }
  BufferId id = view.buffer;
  if (is_constant(view) && view.dtype == DType::Float32 &&
      is_narrow_float(constant_of(view).dtype())) {
    const Constant source = constant_of(view);
    const auto make = [source](ThreadPool& pool) { return carried(source.get_in_passing(pool)); };
    const Constant wide =
        weights_.derive({{source}, Form::Widened, {}, DType::Float32, source.size(), make}, pool_);
    id = constant(wide, {wide.size()}).buffer;
  }
  buffers_[id].first_step = std::min(buffers_[id].first_step, steps_.size());
  buffers_[id].last_step = steps_.size();
  return {id, byte_offset(view)};
}

Step& PlanBuilder::emit(std::string kernel, const std::vector<View>& operands, StepFunction run,
                        int64_t macs) {
  Step step{std::move(run), {}, {std::move(kernel), nodes_, macs}};
  for (const View& operand : operands) {
    step.operands.push_back(address_of(operand));
  }
  return steps_.emplace_back(std::move(step));
}

void PlanBuilder::copy(const View& from, const View& to) {
  if (from.size() > 0) {
    emit("copy", {from, to}, [copy = copy_between(from, to)](const StepArguments& arguments) {
      copy.run(arguments.operands[0], arguments.operands[1], arguments.pool);
    });
  }
}

void PlanBuilder::copy_with_border(const View& from, View to, const Shape& before, float value) {
  const View filling = constant(Tensor::scalar(value).converted(carrier_of(to.dtype)));
  for (size_t axis = 0; axis < from.rank(); ++axis) {
    const int64_t end = before[axis] + from.shape[axis];
    for (const View& border :
         {to.sliced(axis, 0, before[axis]), to.sliced(axis, end, to.shape[axis] - end)}) {
      copy(filling.broadcast_to(border.shape), border);
    }
    to = to.sliced(axis, before[axis], from.shape[axis]);
  }
  copy(from, to);
}

View PlanBuilder::clone(const View& view, const AxisOrder& order) {
  View result = allocate(view.dtype, view.shape, order);
  copy(view, result);
  return result;
}

View PlanBuilder::in_order(const View& view, const AxisOrder& order) {
  if (!view || view.is_dense(order)) {
    return view;
  }
  if (is_constant(view)) {
    const Constant source = constant_of(view);
    std::vector<int64_t> details = {view.offset};
    describe(view.permuted(order).extents(0, view.rank()), details);
    const auto make = [source, view, order](ThreadPool& pool) {
      Tensor made = Tensor::uninitialized(view.dtype, {view.size()});
      copy_between(view, View::dense(0, view.dtype, view.shape, order))
          .run(carried(source, view.size(), pool).data() + byte_offset(view), made.mutable_data(),
               pool);
      return made;
    };
    const Constant result = weights_.derive(
        {{source}, Form::Reordered, std::move(details), view.dtype, view.size(), make}, pool_);
    return View::dense(constant(result, view.shape).buffer, view.dtype, view.shape, order);
  }
  for (const auto& [original, copy] : buffers_[view.buffer].copies) {
    if (original == view && copy.is_dense(order)) {
      return copy;
    }
  }
  View result = clone(view, order);
  // A recurrent layer copies thousands of different slices of one buffer.
  constexpr size_t kMostRemembered = 8;
  if (buffers_[view.buffer].copies.size() < kMostRemembered) {
    buffers_[view.buffer].copies.emplace_back(view, result);
    buffers_[result.buffer].original = view.buffer;
  }
  return result;
}

void PlanBuilder::forget_copies(const View& view) {
  Slot& slot = buffers_[view.buffer];
  slot.copies.clear();
  if (slot.original != kNone) {
    buffers_[slot.original].copies.clear();
  }
}

View PlanBuilder::reshaped(const View& view, const Shape& shape) {
  if (const std::optional<View> result = view.reshaped(shape)) {
    return *result;
  }
  return in_order(view, view.order_for_reshape(shape)).reshaped(shape).value();
}

View PlanBuilder::packed(const View& view, const MatrixSource& source) {
  PanelPacker packer(source);
  if (!is_constant(view)) {
    View result = allocate(DType::Float32, {packer.size()});
    emit("pack", {view, result}, [packer = std::move(packer)](const StepArguments& arguments) {
      packer.run(arguments.floats(0), arguments.floats(1), arguments.pool);
    });
    return result;
  }
  std::vector<int64_t> details = {view.offset, packer.panels().width, packer.panels().lanes};
  describe(source.matrices, details);
  describe(source.depth, details);
  describe({source.columns}, details);
  const Constant weights = constant_of(view);
  const int64_t size = packer.size();
  auto make = [weights, view, packer = std::move(packer)](ThreadPool& pool) {
    const Tensor floats = carried(weights, view.size(), pool);
    const auto block = allocate_block(static_cast<size_t>(packer.size()) * sizeof(float));
    Tensor made = Tensor::borrow(DType::Float32, {packer.size()}, block.get(), block);
    packer.run(floats_of(floats) + view.offset, made.mutable_values<float>().data(), pool);
    return made;
  };
  return constant(
      weights_.derive(
          {{weights}, Form::Packed, std::move(details), DType::Float32, size, std::move(make)},
          pool_),
      {size});
}

View PlanBuilder::widened(const View& bits, DType narrow) {
  View result = allocate(DType::Float32, bits.shape);
  emit("widen", {bits, result}, [narrow, count = bits.size()](const StepArguments& arguments) {
    widen_floats(narrow, arguments.operands[0], arguments.floats(1), static_cast<size_t>(count));
  });
  return result;
}

View PlanBuilder::narrowed(const View& view, DType narrow) {
  View result = allocate(DType::UInt16, view.shape);
  emit("narrow", {dense(view), result},
       [narrow, count = static_cast<size_t>(view.size())](const StepArguments& arguments) {
         narrow_floats(narrow, arguments.floats(0), arguments.operands[1], count);
       });
  return result;
}

void PlanBuilder::round(const View& view, DType dtype) {
  if (!is_narrow_float(dtype)) {
    return;
  }
  emit("round", {view}, [dtype, count = view.size()](const StepArguments& arguments) {
    parallel_runs(arguments.pool, count, 1, [&](int64_t begin, int64_t end) {
      float* first = arguments.floats(0) + begin;
      round_floats(dtype, first, first, static_cast<size_t>(end - begin));
    });
  });
}

/// A buffer is always newer than those that were moved into it. So a pass in rising order of ids
/// carries lifetimes out to the outermost buffer, and one in falling order carries addresses back.
void PlanBuilder::follow_moves() {
  for (Slot& slot : buffers_) {
    if (slot.host.buffer != kNone && slot.first_step != kNone) {
      Slot& host = buffers_[slot.host.buffer];
      host.last_step =
          host.first_step == kNone ? slot.last_step : std::max(host.last_step, slot.last_step);
      host.first_step = std::min(host.first_step, std::exchange(slot.first_step, kNone));
    }
  }
  const auto follow = [&](Step::Address& address) {
    if (address.buffer != kNone && buffers_[address.buffer].host.buffer != kNone) {
      const Step::Address host = buffers_[address.buffer].host;
      address = {host.buffer, host.bytes + address.bytes};
    }
  };
  std::for_each(buffers_.rbegin(), buffers_.rend(), [&](Slot& slot) { follow(slot.host); });
  for (Step& step : steps_) {
    std::for_each(step.operands.begin(), step.operands.end(), follow);
  }
}

void PlanBuilder::finish(Plan& plan) && {
  follow_moves();
  std::vector<BufferId> placed;
  std::vector<Lifetime> lifetimes;
  for (Slot& slot : buffers_) {
    if (slot.first_step == kNone) {
      slot.buffer.constant = {};
    } else if (slot.buffer.constant.is_derived() &&
               slot.buffer.constant.byte_size() < kLeastEvictableBytes) {
      slot.buffer.constant = Constant(slot.buffer.constant.get(pool_));
    } else if (slot.buffer.place == Buffer::Place::Arena) {
      placed.push_back(plan.buffers.size());
      lifetimes.push_back({slot.buffer.bytes, slot.first_step, slot.last_step});
    }
    plan.buffers.push_back(std::move(slot.buffer));
  }
  const ArenaLayout layout = lay_out_arena(lifetimes);
  for (size_t i = 0; i < placed.size(); ++i) {
    plan.buffers[placed[i]].arena_offset = layout.offsets[i];
  }
  plan.arena_bytes = layout.bytes;
  plan.steps = std::move(steps_);
  for (Step& step : plan.steps) {
    for (const Step::Address& operand : step.operands) {
      if (operand.buffer != kNone && plan.buffers[operand.buffer].constant.is_derived()) {
        step.derived.push_back(operand.buffer);
      }
    }
  }
}

}  // namespace plumb
