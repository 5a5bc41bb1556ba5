#include "quantize/channels/passages.h"

#include <algorithm>
#include <numeric>

#include "quantize/layout.h"

namespace plumb {
namespace {

using Found = std::optional<Passage>;

class PassageFinder {
 public:
  PassageFinder(const ShapeWalk& shapes, ValueId id, size_t axis)
      : shapes_(shapes),
        graph_(shapes.graph()),
        node_(graph_.node(graph_.producer(id))),
        op_(*node_.op),
        id_(id),
        shape_(shapes[id].shape),
        axis_(axis),
        axes_after_(shape_.size() - 1 - axis) {}

  Found find(const std::function<bool(ValueId)>& is_preferred) const {
    if (op_.is("Split")) {
      return through_split();
    }
    if (id_ != node_.outputs.front()) {
      return std::nullopt;
    }
    if (op_.traits().layer) {
      return into_layer();
    }
    if (op_.traits().normalizes ||
        op_.is_any({"RMSNormalization", "SimplifiedLayerNormalization"})) {
      return into_norm();
    }
    if (op_.is_any({"Mul", "Div"})) {
      return through_product(is_preferred);
    }
    if (op_.is_any({"Add", "Sub", "Sum", "Min", "Max"})) {
      return through_all_inputs();
    }
    if (op_.is("Clip")) {
      return through_clip();
    }
    return op_.traits().moves_data() ? through_movement() : through_each_channel();
  }

 private:
  const Shape& shape_of(size_t input) const { return shapes_[node_.input(input)].shape; }
  const Tensor& constant(size_t input) const { return graph_.constant(node_.input(input)); }
  int64_t channels() const { return shape_[axis_]; }

  /// The integers of an input, or of the attribute that held them in an earlier opset.
  std::vector<int64_t> integers(size_t input, std::string_view attribute = "") const {
    const Tensor& given = shapes_[node_.input(input)].value;
    return given ? given.to_int64s() : op_.attribute(attribute, std::vector<int64_t>());
  }

  /// Nothing, unless that axis of the first input has as many channels as the result.
  Found from_axis(size_t axis) const {
    return axis < shape_of(0).size() && shape_of(0)[axis] == channels()
               ? Found({.carried = {{0, axis, channels()}}})
               : std::nullopt;
  }

  /// Nothing for an input that is broadcast over the channels.
  std::optional<Passage::Carried> aligned(size_t input) const {
    const Shape& shape = shape_of(input);
    const size_t axis = shape.size() - 1 - axes_after_;
    return shape.size() > axes_after_ && shape[axis] == channels()
               ? std::optional(Passage::Carried{input, axis, channels()})
               : std::nullopt;
  }

  /// Folds into the second input, and the third if there is one.
  Found into_scale_and_bias(size_t axes_after) const {
    Passage passage{.folded = {{1, axes_after}}};
    if (node_.input(2) != kNone) {
      passage.folded.push_back({2});
    }
    return constant(1) && (node_.input(2) == kNone || constant(2)) ? Found(passage) : std::nullopt;
  }

  Found into_layer() const {
    const LayerTraits layer = op_.traits().layer.value_or(LayerTraits());
    const size_t rank = constant(1).rank();
    if (rank < 2 || axis_ != resolve_axis(layer.result_channel_axis, shape_.size())) {
      return std::nullopt;
    }
    // A grouped ConvTranspose has no axis that runs over all its outputs.
    const size_t axis = output_axis_of_weights(node_, rank);
    return constant(1).shape()[axis] == channels() ? into_scale_and_bias(rank - 1 - axis)
                                                   : std::nullopt;
  }

  Found into_norm() const {
    const bool is_on_channels =
        op_.is_any({"BatchNormalization", "InstanceNormalization", "GroupNormalization"})
            ? axis_ == 1 && constant(1).size() == channels()
            : axes_after_ == 0 && op_.is_any({"LayerNormalization", "RMSNormalization",
                                              "SimplifiedLayerNormalization"});
    return is_on_channels ? into_scale_and_bias(0) : std::nullopt;
  }

  Found through_product(const std::function<bool(ValueId)>& is_preferred) const {
    for (const size_t input : {1U, 0U}) {
      if (constant(input)) {
        return Passage{.folded = {{input, axes_after_, op_.is("Div") && input == 1}}};
      }
    }
    const bool takes_second =
        op_.is("Mul") && aligned(1) && !is_preferred(node_.inputs[0]) &&
        (is_preferred(node_.inputs[1]) || element_count(shape_of(1)) < element_count(shape_of(0)));
    const std::optional<Passage::Carried> carried = aligned(takes_second ? 1 : 0);
    return carried ? Found({.carried = {*carried}}) : std::nullopt;
  }

  Found through_all_inputs() const {
    Passage passage;
    for (size_t input = 0; input < node_.inputs.size(); ++input) {
      if (constant(input)) {
        passage.folded.push_back({input, axes_after_});
      } else if (const std::optional<Passage::Carried> carried = aligned(input)) {
        passage.carried.push_back(*carried);
      } else {
        return std::nullopt;
      }
    }
    return passage;
  }

  Found through_clip() const {
    return constant(1).size() == 1 && constant(1).to_double() == 0 && constant(2).size() == 1
               ? Found({.carried = {{0, axis_, channels()}}, .is_bound = true})
               : std::nullopt;
  }

  Found through_each_channel() const {
    if (op_.is_any({"ReduceMean", "ReduceMax", "ReduceSum"})) {
      return through_reduction();
    }
    const bool is_pool =
        op_.is_any({"MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"});
    const bool is_plain_resize =
        op_.is("Resize") && op_.attribute("extrapolation_value", 0.0F) == 0;
    return op_.is_any({"Relu", "LeakyRelu", "PRelu", "Identity"}) || is_plain_resize ||
                   (is_pool && axis_ == 1)
               ? from_axis(axis_)
               : std::nullopt;
  }

  Found through_reduction() const {
    if (shape_of(0).size() == shape_.size()) {
      return from_axis(axis_);
    }
    std::vector<size_t> kept(shape_of(0).size());
    std::iota(kept.begin(), kept.end(), 0);
    for (const int64_t reduced : integers(1, "axes")) {
      std::erase(kept, resolve_axis(reduced, shape_of(0).size()));
    }
    return kept.size() == shape_.size() ? from_axis(kept[axis_]) : std::nullopt;
  }

  Found through_movement() const {
    if (op_.is("Transpose")) {
      const auto order = op_.attribute("perm", std::vector<int64_t>());
      return from_axis(order.empty() ? axes_after_ : static_cast<size_t>(order[axis_]));
    }
    if (op_.is_any({"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"})) {
      return through_reshape();
    }
    if (op_.is("Concat")) {
      return through_concat();
    }
    if (op_.is("Gather")) {
      const size_t picked = resolve_axis(op_.attribute<int64_t>("axis", 0), shape_of(0).size());
      const size_t later = shape_of(0).size() - 1 - picked;
      if (axes_after_ < later) {
        return from_axis(shape_of(0).size() - 1 - axes_after_);
      }
      return axis_ < picked ? from_axis(axis_) : std::nullopt;
    }
    if (op_.is("Pad")) {
      const std::vector<int64_t> pads = integers(1);
      const bool pads_zeros =
          node_.input(2) == kNone || (constant(2).size() == 1 && constant(2).to_double() == 0);
      return pads_zeros && pads.size() == 2 * shape_.size() && node_.input(3) == kNone &&
                     pads[axis_] == 0
                 ? from_axis(axis_)
                 : std::nullopt;
    }
    return op_.is("Slice") ? through_slice() : through_each_channel();
  }

  Found through_reshape() const {
    const Shape strides = strides_of(shape_of(0));
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (strides[axis] == strides_of(shape_)[axis_] && from_axis(axis)) {
        return from_axis(axis);
      }
    }
    return std::nullopt;
  }

  bool is_along_channels() const {
    return resolve_axis(op_.attribute<int64_t>("axis", 0), shape_.size()) == axis_;
  }

  Found through_concat() const {
    if (!is_along_channels()) {
      return through_all_inputs();
    }
    Passage passage;
    int64_t first = 0;
    for (size_t input = 0; input < node_.inputs.size(); ++input) {
      passage.carried.push_back({input, axis_, shape_of(input)[axis_], first});
      first += shape_of(input)[axis_];
    }
    return passage;
  }

  Found through_split() const {
    int64_t first = 0;
    for (size_t i = 0; node_.outputs[i] != id_ && is_along_channels(); ++i) {
      first += shapes_[node_.outputs[i]].shape[axis_];
    }
    return Passage{.carried = {{0, axis_, channels(), 0, first}}};
  }

  Found through_slice() const {
    const std::vector<int64_t> starts = integers(1);
    const std::vector<int64_t> axes = integers(3);
    const std::vector<int64_t> steps = integers(4);
    const int64_t size = shape_of(0)[axis_];
    int64_t first = 0;
    for (size_t i = 0; i < starts.size(); ++i) {
      if ((axes.empty() ? i : resolve_axis(axes[i], shape_.size())) != axis_) {
        continue;
      }
      if (!steps.empty() && steps[i] != 1) {
        return std::nullopt;
      }
      first = std::clamp<int64_t>(starts[i] < 0 ? starts[i] + size : starts[i], 0, size);
    }
    return Passage{.carried = {{0, axis_, channels(), 0, first}}};
  }

  const ShapeWalk& shapes_;
  const Graph& graph_;
  const Node& node_;
  const Op& op_;
  ValueId id_;
  const Shape& shape_;
  size_t axis_;
  size_t axes_after_;
};

}  // namespace

std::optional<Passage> find_passage(const ShapeWalk& shapes, ValueId id, size_t axis,
                                    const std::function<bool(ValueId)>& is_preferred) {
  const NodeId producer = shapes.graph().producer(id);
  if (producer == kNone || shapes.outcome(producer).basis != ShapeWalk::Basis::Computed) {
    return std::nullopt;
  }
  return PassageFinder(shapes, id, axis).find(is_preferred);
}

}  // namespace plumb
