#include <numeric>

#include "ops/nn/window.h"
#include "ops/registry.h"
#include "shapes/repairs.h"
#include "shapes/wording.h"
#include "support/error.h"

namespace plumb::shapes {
namespace {

using Integers = std::vector<int64_t>;

/// "7x7" of 1x24x7x7.
std::string map_text(const Shape& shape) {
  return to_string(std::span(shape).subspan(std::min<size_t>(shape.size(), 2)));
}

class Proposals {
 public:
  Proposals(const ShapeWalk& walk, NodeId id)
      : graph_(walk.graph()),
        id_(id),
        node_(walk.graph().node(id)),
        op_(*node_.op),
        attributes_(op_.spec()),
        inputs_(walk.operands(id)),
        input_(Operands(inputs_)[0].shape),
        result_(walk[node_.outputs.front()]) {}

  std::vector<Repair> all() && {
    if (op_.is_any({"MaxPool", "AveragePool", "LpPool"})) {
      propose_rounding();
      propose_windows();
    } else if (op_.is("Conv") || op_.is("ConvTranspose")) {
      propose_windows();
      propose_groups();
    } else if (op_.is("Resize") || op_.is("Upsample")) {
      propose_scales();
    } else if (op_.is("Reshape")) {
      propose_targets();
    } else if (op_.is("Transpose")) {
      propose_permutations();
    } else if (op_.is("Squeeze") || op_.is("Unsqueeze")) {
      propose_unit_axes();
    } else if (op_.is("Gemm")) {
      propose_flag("transB", false, Doubt::Common,
                   "It reads its second matrix the wrong way round.");
    } else if (op_.type().starts_with("Reduce") || op_.type().starts_with("ArgM")) {
      propose_flag("keepdims", true, Doubt::Common,
                   attributes_.flag("keepdims", true)
                       ? "It keeps the reduced axis, which later nodes do not expect."
                       : "It drops the reduced axis, so the other axes no longer line up.");
    } else if (op_.is_any({"Concat", "Split", "Flatten", "Gather"})) {
      propose_axes();
    }
    return std::move(repairs_);
  }

 private:
  void add(ShapeEdit edit, Doubt doubt, std::string reason, std::string change) {
    std::string remedy =
        fmt::format("Give this node {}, in the model or where it is exported.", change);
    repairs_.push_back({id_,
                        {{id_, std::move(edit)}},
                        doubt,
                        std::move(reason),
                        std::move(change),
                        std::move(remedy)});
  }

  bool changes_result(const OpPtr& op, const std::vector<Operand>& inputs) const {
    const std::vector<Operand> results = results_if_accepted(op, inputs, graph_.limits());
    return !results.empty() && (!result_ || results.front().shape != result_.shape);
  }

  void propose(const std::string& name, const AttributeValue& value, Doubt doubt,
               std::string reason) {
    constexpr int kOpsetWithCeilMode = 10;
    OpSpec spec = op_.spec();
    spec.attributes.set(name, value);
    if (name == "pads") {
      spec.attributes.erase("auto_pad");
    } else if (name == "ceil_mode") {
      spec.opset = std::max(spec.opset, kOpsetWithCeilMode);
    }
    OpPtr op;
    try {
      op = make_op(spec);
    } catch (const Error&) {
      return;  // It has no such attribute in its opset.
    }
    if (changes_result(op, inputs_)) {
      const auto* list = std::get_if<Integers>(&value);
      const std::string text =
          list != nullptr ? list_text(*list) : std::to_string(std::get<int64_t>(value));
      add({.op = op}, doubt, std::move(reason), name + "=" + text);
    }
  }

  void propose_flag(const std::string& name, bool fallback, Doubt doubt, std::string reason) {
    propose(name, int64_t{attributes_.flag(name, fallback) ? 0 : 1}, doubt, std::move(reason));
  }

  void propose_result(const Shape& shape, Doubt doubt, std::string reason, std::string change) {
    if (result_ && shape != result_.shape) {
      add({.outputs = {{0, shape}}}, doubt, std::move(reason), std::move(change));
    }
  }

  /// "turns 16x16 into 7x7".
  std::string effect() const {
    return result_ ? fmt::format("turns {} into {}", map_text(input_), map_text(result_.shape))
                   : fmt::format("cannot work on {}", map_text(input_));
  }

  void propose_rounding() {
    const bool rounds_up = attributes_.flag("ceil_mode");
    propose_flag("ceil_mode", false, Doubt::Classic,
                 fmt::format("Its windows do not cover its input evenly, and it rounds {}: it {}. "
                             "Frameworks differ in this rounding, and converters often lose it.",
                             rounds_up ? "up" : "down", effect()));
  }

  /// Empty if the attributes are invalid for any input.
  Window window() {
    try {
      const WindowRule rule = WindowRule::read(attributes_);
      const Shape& weights = Operands(inputs_)[1].shape;
      return rule.as_written(weights.size() > 2 ? Shape(weights.begin() + 2, weights.end())
                                                : rule.kernel);
    } catch (const Error&) {
      return {};
    }
  }

  template <typename Total>
  void propose_padding(const Window& axes, Doubt doubt, const Total& total_of) {
    Integers pads(2 * axes.size());
    Integers old = pads;
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t total = std::max<int64_t>(total_of(axes[i]), 0);
      pads[i] = total / 2;
      pads[axes.size() + i] = total - total / 2;
      old[i] = axes[i].pad_begin;
      old[axes.size() + i] = axes[i].pad_end;
    }
    const Shape dilations = sizes_of(axes, &WindowAxis::dilation);
    const bool is_dilated = dilations != Shape(axes.size(), 1);
    propose("pads", pads, doubt,
            fmt::format("Its pads, {}, do not suit its {} kernel{}: it {}.", list_text(old),
                        to_string(sizes_of(axes, &WindowAxis::kernel)),
                        is_dilated ? " dilated by " + to_string(dilations) : "", effect()));
  }

  bool is_shortcut() const { return graph_.consumers(node_.inputs.front()).size() > 1; }

  void propose_windows() {
    const Window axes = window();
    if (axes.empty()) {
      return;
    }
    const bool is_transposed = op_.is("ConvTranspose");
    const bool is_odd = axes.front().kernel % 2 == 1;
    if (is_transposed) {
      for (const int64_t extra : {0, 1}) {
        propose("output_padding", Integers(axes.size(), extra), Doubt::Common,
                fmt::format("It {}, and so does not undo the downsampling before it.", effect()));
      }
    }
    propose_padding(axes, is_odd && !is_transposed ? Doubt::Common : Doubt::Possible,
                    [](const WindowAxis& axis) { return axis.extent() - 1; });
    propose_padding(axes, is_odd ? Doubt::Possible : Doubt::Common,
                    [](const WindowAxis& axis) { return axis.extent() - axis.stride; });
    propose_padding(axes, Doubt::Unusual, [](const WindowAxis& /*axis*/) { return int64_t{0}; });

    propose_strides(axes);
  }

  void propose_strides(const Window& axes) {
    const auto all = [&](int64_t value) { return Integers(axes.size(), value); };
    const Shape strides = sizes_of(axes, &WindowAxis::stride);
    const std::string reason =
        fmt::format("With strides of {} it {}, out of step with what its result must match.",
                    list_text(strides), effect());
    // A pool, or a 1x1 convolution on a shortcut, usually downsamples, so stride 2 is likely.
    const bool exists_to_stride = !op_.is("Conv") || (axes.front().kernel == 1 && is_shortcut());
    const bool is_uneven = strides != all(strides.front());
    const bool is_odd_one = is_uneven || strides.front() > 2;
    const Doubt otherwise = axes.front().kernel == 1 ? Doubt::Unusual : Doubt::Possible;
    propose("strides", all(2), exists_to_stride || is_odd_one ? Doubt::Plausible : otherwise,
            reason);
    propose("strides", all(1), is_uneven ? Doubt::Plausible : Doubt::Possible, reason);
    propose("strides", all(4), Doubt::Remote, reason);
  }

  void propose_groups() {
    const Shape& weights = Operands(inputs_)[1].shape;
    if (!op_.is("Conv") || input_.size() < 2 || weights.size() < 2 || weights[1] == 0) {
      return;
    }
    const bool is_depthwise = weights[1] == 1 && weights[0] == input_[1];
    propose("group", input_[1] / weights[1], is_depthwise ? Doubt::Classic : Doubt::Remote,
            fmt::format("Its weights, {}, are those of a {} convolution.", to_string(weights),
                        is_depthwise ? "depthwise" : "grouped"));
  }

  void propose_scales() {
    for (const int64_t scale : {2, 4, 8, 1}) {
      Shape shape = input_;
      for (size_t axis = 2; axis < shape.size(); ++axis) {
        shape[axis] *= scale;
      }
      propose_result(shape, scale == 1 ? Doubt::Unusual : Doubt::Plausible,
                     fmt::format("It {}, where {} is needed.", effect(), map_text(shape)),
                     fmt::format("a scale of {}", scale));
    }
  }

  void propose_target(const Integers& old, const Integers& target, Doubt doubt) {
    std::vector<Operand> inputs = inputs_;
    inputs[1].value = Tensor::vector(target);
    if (changes_result(node_.op, inputs)) {
      add({.inputs = {{1, inputs[1]}}}, doubt,
          fmt::format("Its target shape, {}, does not suit its input, {}.", list_text(old),
                      to_string(input_)),
          "the target " + list_text(target));
    }
  }

  void propose_targets() {
    const Tensor& given = Operands(inputs_)[1].value;
    if (given.rank() != 1 || given.size() > static_cast<int64_t>(kMaxRank)) {
      return;
    }
    const Integers old = given.to_int64s();
    for (size_t i = 0; i < old.size(); ++i) {
      const bool is_confirmed =
          old[i] > 1 && std::find(input_.begin(), input_.end(), old[i]) != input_.end();
      Integers target = old;
      target[i] = -1;
      propose_target(old, target, is_confirmed ? Doubt::Unusual : Doubt::Possible);
      if (old[i] > 0 && i < input_.size()) {
        target[i] = input_[i];
        propose_target(old, target, i == 0 ? Doubt::Common : Doubt::Possible);
      }
      if (old[i] > 1 && old[i] < kMaxElements) {
        for (const int64_t near : {old[i] / 2, old[i] * 2, old[i] - 1, old[i] + 1}) {
          target[i] = near;
          propose_target(old, target, Doubt::Remote);
        }
      }
      if (i + 1 < old.size() && result_) {
        target = old;
        std::swap(target[i], target[i + 1]);
        propose_target(old, target, Doubt::Unusual);
      }
    }
  }

  void propose_permutations() {
    constexpr size_t kMostAxesPermuted = 5;
    Integers order(std::min(input_.size(), kMostAxesPermuted));
    std::iota(order.begin(), order.end(), 0);
    const std::string reason = fmt::format(
        "It puts the axes of {} in an order that later nodes do not expect.", to_string(input_));
    do {
      propose("perm", order, Doubt::Plausible, reason);
    } while (order.size() > 1 &&
             std::next_permutation(order.begin() + (order.size() > 3 ? 1 : 0), order.end()));
  }

  void propose_unit_axes() {
    const bool names_axes = inputs_.size() > 1 || op_.spec().attributes.find("axes") != nullptr;
    if (op_.is("Squeeze") && !names_axes) {
      Shape kept = result_.shape;
      kept.insert(kept.begin(), 1);
      propose_result(kept, Doubt::Classic,
                     fmt::format("It names no axes, so it removes every axis of size 1 from {}, "
                                 "the batch among them.",
                                 to_string(input_)),
                     "axes that leave out the batch");
    }
    for (size_t axis = 0; op_.is("Unsqueeze") && axis <= input_.size(); ++axis) {
      Shape shape = input_;
      shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
      propose_result(shape, Doubt::Plausible, "It adds its axis in the wrong place.",
                     fmt::format("axes=[{}]", axis));
    }
  }

  void propose_axes() {
    const auto old = attributes_.get<int64_t>("axis", op_.is("Flatten") ? 1 : 0);
    for (int64_t axis = 0; axis < std::ssize(input_); ++axis) {
      propose("axis", axis, op_.is("Concat") ? Doubt::Plausible : Doubt::Unusual,
              fmt::format("It works on axis {} of {}, which later nodes do not expect. An axis is "
                          "often left unchanged when a model moves between NHWC and NCHW.",
                          old, to_string(input_)));
    }
  }

  const Graph& graph_;
  NodeId id_;
  const Node& node_;
  const Op& op_;
  OpReader attributes_;
  std::vector<Operand> inputs_;
  Shape input_;
  Operand result_;  // absent if this is the node that fails
  std::vector<Repair> repairs_;
};

}  // namespace

std::vector<Repair> attribute_repairs(const ShapeWalk& walk, NodeId id) {
  const bool is_computed = walk.outcome(id).basis == ShapeWalk::Basis::Computed;
  return is_computed || id == walk.failure()->node ? Proposals(walk, id).all()
                                                   : std::vector<Repair>();
}

}  // namespace plumb::shapes
