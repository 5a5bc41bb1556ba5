#include "engine/vulkan/compiler.h"

#include <algorithm>
#include <set>

#include "engine/attention.h"
#include "engine/cpu/lower.h"
#include "engine/vulkan/lower.h"
#include "ops/quantized/integer_ops.h"

namespace plumb::vulkan {
namespace {

/// Shaders compute in float32, so they write only the types whose values it holds.
bool is_writable(DType type) {
  return type == DType::Float32 || size_of(type) <= 2;
}

bool is_readable(DType type) {
  return is_writable(type) || type == DType::Int32 || type == DType::Int64;
}

/// The terms that a group reads, and does not compute itself.
Terms inputs_of(const Group& group) {
  std::set<size_t> known;
  Terms inputs;
  for_each_step(group, [&](const Trace::Step& step) {
    for (const Term input : step.inputs) {
      if (input && known.insert(input.index).second) {
        inputs.push_back(input);
      }
    }
    known.insert(step.outputs[0].index);
  });
  return inputs;
}

/// The groups that were joined, or else each step on its own.
std::vector<Group> parts_of(const Group& group) {
  std::vector<Group> parts = group.earlier;
  if (!parts.empty()) {
    parts.push_back({group.head, group.tail});
    return parts;
  }
  if (group.head != nullptr) {
    parts.push_back({group.head});
  }
  for (const Trace::Step* step : group.tail) {
    parts.push_back({.tail = {step}});
  }
  return parts;
}

class VulkanCompiler final : public Compiler {
 public:
  VulkanCompiler(const EngineOptions& options, ThreadPool& pool,
                 std::shared_ptr<Pipelines> pipelines, Scratch& scratch)
      : builder_(options, pool, std::move(pipelines), scratch), uses_kernels_(options.kernels) {}

  PlanBuilder& builder() override { return builder_; }

  std::vector<Group> join(Lowering& lowering, std::vector<Group> groups,
                          const std::vector<bool>& is_kept) override {
    return join_attention(lowering, std::move(groups), is_kept,
                          std::bind_front(suits_attention, std::cref(builder_.adapter())));
  }

  void lower(Lowering& lowering, const Group& group) override {
    if (uses_kernels_ && (lower_as_view(lowering, group) || lower_on_device(lowering, group))) {
      return;
    }
    if (!group.earlier.empty() || !fits_one_launch(lowering, group)) {
      for (const Group& part : parts_of(group)) {
        lower(lowering, part);
      }
      return;
    }
    lower_on_cpu(lowering, group);
  }

  void lower_on_cpu(Lowering& lowering, const Group& group) override {
    bring_to_host(lowering, inputs_of(group));
    // The places that parts have claimed in a Concat are on the device.
    ConcatPlaces places = std::exchange(lowering.concat_places, {});
    const bool may_share = std::exchange(lowering.may_share_buffers, false);
    lower_group(lowering, group, uses_kernels_);
    lowering.concat_places = std::move(places);
    lowering.may_share_buffers = may_share;
  }

  void bring_to_host(Lowering& lowering, const Terms& terms) override {
    Terms wanted;
    std::vector<View> views;
    for (const Term term : terms) {
      if (const View view = lowering.view(term); builder_.is_on_device(view)) {
        if (view.size() == 0) {
          lowering.define(term, builder_.allocate(view.dtype, view.shape));
          continue;
        }
        wanted.push_back(term);
        views.push_back(view);
      }
    }
    views = views.empty() ? views : builder_.download(views);
    for (size_t i = 0; i < views.size(); ++i) {
      lowering.define(wanted[i], views[i]);
    }
  }

  void finish(Plan& plan) override { std::move(builder_).finish(plan); }

 private:
  /// A view stays where its buffer is, and so does the copy that a reshape may need.
  bool lower_as_view(Lowering& lowering, const Group& group) {
    const Trace::Step& step = group.last();
    if (group.tail.size() != (group.head == nullptr ? 1 : 0) || !group.earlier.empty() ||
        step.inputs.empty() || !step.inputs[0]) {
      return false;
    }
    const View input = lowering.view(step.inputs[0]);
    if (!builder_.is_on_device(input)) {
      return lower_to_view(lowering, step);
    }
    const auto is_bindable = [&](Term term) { return can_bind_result(lowering.trace[term]); };
    const DeviceBuilder::OnDevice scope(builder_);
    return std::ranges::all_of(step.outputs, is_bindable) && lower_to_view(lowering, step);
  }

  /// On its way to the host, it takes the type that carries it.
  bool can_bind_result(const Operand& result) const {
    return is_writable(result.dtype) && result.rank() <= Launch::kMostRowAxes &&
           builder_.can_bind(static_cast<size_t>(element_count(result.shape)) *
                             size_of(carrier_of(result.dtype)));
  }

  /// A product's constant weights are left to it, since they may be read in a packed form.
  bool can_bind_inputs(Lowering& lowering, const Group& group) const {
    const bool is_layer =
        group.earlier.empty() && group.head != nullptr && is_product(lowering.trace, *group.head);
    return std::ranges::all_of(inputs_of(group), [&](Term term) {
      const View view = lowering.view(term);
      const bool is_weights =
          is_layer && term == group.head->inputs[1] && builder_.is_constant(view);
      // A view that repeats its elements may have to be written out.
      const size_t bytes = static_cast<size_t>(view.size()) * size_of(carrier_of(view.dtype));
      return is_readable(view.dtype) && view.rank() <= Launch::kMostRowAxes &&
             (is_weights || (builder_.can_bind(view) && builder_.can_bind(bytes)));
    });
  }

  static bool fits_one_launch(Lowering& lowering, const Group& group) {
    constexpr int64_t kOwnOperands = 3;   // the result, and two of a product's
    constexpr int64_t kRuleOperands = 3;  // an integer layer's multipliers, biases and ceilings
    constexpr int64_t kMostNumbersInStep = 8;
    int64_t steps = 0;
    int64_t tensors = 0;
    for_each_step(group, [&](const Trace::Step& /*step*/) { ++steps; });
    for (const Group& part : group.earlier.empty() ? std::vector{group} : parts_of(group)) {
      // What both the head and the tail read is bound twice.
      tensors += part.head != nullptr ? std::ssize(part.head->inputs) : 0;
      tensors += std::ranges::count_if(inputs_of({.tail = part.tail}), [&](Term term) {
        const bool is_from_head = part.head != nullptr && term == part.head->outputs[0];
        return !is_from_head &&
               !(lowering.is_constant(term) && lowering.builder.scalar_of(lowering.view(term)));
      });
    }
    if (group.head != nullptr && op_of<IntegerLayer>(*group.head) != nullptr) {
      tensors += kRuleOperands;
    }
    return steps == 1 || (tensors + kOwnOperands <= Launch::kMostOperands &&
                          steps * kMostNumbersInStep <= int64_t{Launch::kMostNumbers});
  }

  bool lower_on_device(Lowering& lowering, const Group& group) {
    bool suits = fits_one_launch(lowering, group);
    for_each_step(group, [&](const Trace::Step& step) {
      suits = suits && step.outputs.size() == 1 && carries_elements(lowering.trace, step);
    });
    if (!suits || !can_bind_result(lowering.trace[group.last().outputs[0]]) ||
        !can_bind_inputs(lowering, group)) {
      return false;
    }
    const DeviceBuilder::OnDevice scope(builder_);
    const Site site{lowering, builder_, group};
    if (group.head == nullptr) {
      lower_pointwise(site);
      return true;
    }
    if (!group.earlier.empty()) {
      return lower_attention(site);
    }
    const Trace::Step& head = *group.head;
    if (lower_concat(lowering, head) || lower_pad(lowering, head) || lower_by_positions(site) ||
        lower_integer(site) || lower_product(site) || lower_resize(site)) {
      return true;
    }
    // The other shaders sum in float32. A narrow accumulator is left to the plain operator.
    return !head.inputs.empty() && carries_floats(lowering.trace, head.inputs[0]) &&
           !is_narrow_float(head.op->spec().accumulator) &&
           (lower_pool(site) || lower_reduce(site) || lower_along_rows(site));
  }

  /// Lists of axes and sizes may be empty, and so may the parts of a Concat.
  static bool carries_elements(const Trace& trace, const Trace::Step& step) {
    const auto is_empty = [&](Term term) { return term && element_count(trace.shape(term)) == 0; };
    return !is_empty(step.outputs[0]) &&
           (step.op->is("Concat") || !is_empty(InputList<Term>(step.inputs)[0]));
  }

  DeviceBuilder builder_;
  bool uses_kernels_;
};

}  // namespace

std::unique_ptr<Compiler> make_compiler(const EngineOptions& options, ThreadPool& pool,
                                        std::shared_ptr<Pipelines> pipelines, Scratch& scratch) {
  return std::make_unique<VulkanCompiler>(options, pool, std::move(pipelines), scratch);
}

}  // namespace plumb::vulkan
