#include "passes/raise_opset.h"

#include "graph/rewrite.h"
#include "ops/bodies.h"
#include "ops/plugins/plugin_set.h"
#include "ops/vision/dcn.h"
#include "passes/opset_types.h"
#include "support/error.h"
#include "tensor/low_bit_tensors.h"

namespace plumb {
namespace {

using Integers = std::vector<int64_t>;

bool becomes_deform_conv(const Node& node, int opset) {
  return opset >= kDeformConvOpset && dynamic_cast<const DcnOp*>(node.op.get()) != nullptr;
}

/// Spells one node for a later opset, with whatever must then come before and after it.
class Respelling {
 public:
  Respelling(const Graph& graph, const Node& node, int opset, Rewrite& rewrite)
      : graph_(graph),
        original_(node),
        node_(node),
        spec_(node.op->spec()),
        old_(node.op->spec()),
        opset_(opset),
        rewrite_(rewrite) {}

  std::vector<Node> nodes() && {
    convert_plugin();
    move_attributes_to_inputs();
    convert_resize();
    convert_softmax();
    convert_others();
    if (const int needed = opset_for_types(graph_, original_); needed > opset_) {
      compute_in_wide_types(needed);
    }
    spec_.opset = opset_;
    node_.op = make_op(spec_);
    before_.push_back(std::move(node_));
    before_.insert(before_.end(), after_.begin(), after_.end());
    return std::move(before_);
  }

 private:
  /// Whether the node is of this type, and a change made in `version` lies on its way.
  bool crosses(std::string_view type, int version) const {
    return spec_.type == type && old_.opset() < version && version <= opset_;
  }

  [[noreturn]] void refuse(std::string_view what, int version) const {
    fail(ErrorKind::Unsupported,
         "{} has no equal from opset {} on; keep the model's opset, or export it again at {}", what,
         version, opset_);
  }

  void set_input(size_t position, ValueId id) {
    node_.inputs.resize(std::max(node_.inputs.size(), position + 1), kNone);
    node_.inputs[position] = id;
  }

  void set_input(size_t position, const std::string& role, Tensor constant) {
    set_input(position, rewrite_.add_constant(node_.name + "_" + role, std::move(constant)));
  }

  ValueId input(size_t position) const { return node_.input(position); }

  ValueId add_value(const std::string& role, DType dtype) {
    return rewrite_.add_value(node_.name + "_" + role, dtype);
  }

  Node helper(const std::string& type, std::vector<ValueId> inputs, ValueId output,
              Attributes attributes = {}) const {
    return {.op = make_op({.type = type, .attributes = std::move(attributes), .opset = opset_}),
            .inputs = std::move(inputs),
            .outputs = {output}};
  }

  void move_integers(const std::string& name, size_t position) {
    if (const std::optional<Integers> values = old_.find<Integers>(name); values) {
      set_input(position, name, Tensor::vector(*values));
    }
    spec_.attributes.erase(name);
  }

  void move_scalar(const std::string& name, size_t position) {
    if (const std::optional<float> value = old_.find<float>(name)) {
      set_input(position, name, Tensor::scalar(*value).converted(rewrite_.value(input(0)).dtype));
    }
    spec_.attributes.erase(name);
  }

  void move_attributes_to_inputs() {
    const bool reduces = spec_.type.starts_with("Reduce") &&
                         crosses(spec_.type, spec_.type == "ReduceSum" ? 13 : 18);
    if (reduces || crosses("Squeeze", 13) || crosses("Unsqueeze", 13)) {
      move_integers("axes", 1);
    } else if (crosses("Split", 13)) {
      move_integers("split", 1);
    } else if (crosses("Slice", 10)) {
      move_integers("starts", 1);
      move_integers("ends", 2);
      move_integers("axes", 3);
    } else if (crosses("Pad", 11)) {
      move_integers("pads", 1);
      move_scalar("value", 2);
    } else if (crosses("Clip", 11)) {
      move_scalar("min", 1);
      move_scalar("max", 2);
    } else if (crosses("TopK", 10)) {
      set_input(1, "k", Tensor::vector(Integers{old_.require<int64_t>("k")}));
      spec_.attributes.erase("k");
    } else if (crosses("DFT", 20)) {
      set_input(2, "axis", Tensor::scalar(old_.get<int64_t>("axis", 1)));
      spec_.attributes.erase("axis");
    } else if (crosses("Upsample", 9)) {
      set_input(1, "scales", Tensor::vector(old_.require<std::vector<float>>("scales")));
      spec_.attributes.erase("scales");
    }
  }

  /// Before opset 11, the nearest element is found by rounding down where an axis grows, and up
  /// where it shrinks.
  std::string early_nearest_mode() const {
    const Tensor& scales = rewrite_.value(input(1)).constant;
    bool grows = false;
    bool shrinks = false;
    for (const double scale : scales ? scales.to_doubles() : std::vector<double>()) {
      grows = grows || scale > 1;
      shrinks = shrinks || scale < 1;
    }
    if ((grows && shrinks) || (!scales && old_.spec().type == "Resize")) {
      refuse("a nearest Resize that may both grow and shrink", 11);
    }
    return shrinks ? "ceil" : "floor";
  }

  void convert_resize() {
    const auto mode = spec_.type == "Upsample" || spec_.type == "Resize"
                          ? old_.get<std::string>("mode", "nearest")
                          : "";
    if (crosses("Upsample", 10)) {
      spec_.type = "Resize";
      spec_.attributes.set("mode", std::string(mode == "nearest" ? "nearest" : "linear"));
    }
    if (crosses("Resize", 11)) {
      spec_.attributes.set("coordinate_transformation_mode", std::string("asymmetric"));
      if (mode == "nearest") {
        spec_.attributes.set("nearest_mode", early_nearest_mode());
      }
      set_input(2, input(1));
      set_input(1, "roi", Tensor(DType::Float32, {0}));
    }
    if (crosses("Resize", 13)) {
      if (old_.get<std::string>("coordinate_transformation_mode", "") == "tf_half_pixel_for_nn") {
        refuse("the mode tf_half_pixel_for_nn", 13);
      }
      // An empty tensor used to stand for an omitted one.
      for (ValueId& id : std::span(node_.inputs).subspan(1)) {
        if (id != kNone && rewrite_.value(id).constant && rewrite_.value(id).constant.size() == 0) {
          id = kNone;
        }
      }
    }
  }

  /// The rank of a value where the node that writes it settles that, and otherwise 0.
  int64_t evident_rank(ValueId id) const {
    if (graph_.producer(id) == kNone) {
      const std::optional<DeclaredShape>& declared = graph_.value(id).declared;
      return declared ? std::ssize(*declared) : 0;
    }
    const Node& producer = graph_.node(graph_.producer(id));
    if (producer.op->is("Reshape") && producer.inputs.size() == 2) {
      return graph_.constant(producer.inputs[1]).size();
    }
    if (producer.op->is("Transpose")) {
      return std::ssize(OpReader(producer.op->spec()).get<Integers>("perm", {}));
    }
    return producer.op->is("Gemm") || producer.op->is("Flatten") ? 2 : 0;
  }

  /// Before opset 13, these work on all the axes from `axis` on, taken as one.
  void convert_softmax() {
    if (!crosses("Softmax", 13) && !crosses("LogSoftmax", 13) && !crosses("Hardmax", 13)) {
      return;
    }
    const auto axis = old_.get<int64_t>("axis", 1);
    spec_.attributes.set("axis", int64_t{-1});
    if (axis == -1 || axis == evident_rank(input(0)) - 1) {
      return;
    }
    const DType dtype = rewrite_.value(input(0)).dtype;
    const ValueId shape = add_value("shape", DType::Int64);
    const ValueId rows = add_value("rows", dtype);
    const ValueId result = add_value("result", dtype);
    before_.push_back(helper("Shape", {input(0)}, shape));
    before_.push_back(helper("Flatten", {input(0)}, rows, {{"axis", axis}}));
    after_.push_back(helper("Reshape", {result, shape}, node_.outputs[0]));
    node_.inputs = {rows};
    node_.outputs = {result};
  }

  void convert_dropout() {
    if (crosses("Dropout", 10) && node_.outputs.size() > 1) {
      const ValueId mask = node_.outputs[1];
      if (graph_.is_output(mask) || !graph_.consumers(mask).empty()) {
        refuse("a mask of floats", 10);
      }
      node_.outputs.resize(1);
      spec_.output_count = 1;
    }
    if (crosses("Dropout", 12)) {
      spec_.attributes.erase("ratio");  // It matters only in training.
    }
  }

  void convert_batch_norm() {
    if (crosses("BatchNormalization", 9)) {
      if (!old_.flag("spatial", true)) {
        refuse("spatial=0", 9);
      }
      spec_.attributes.erase("spatial");
    }
    if (crosses("BatchNormalization", 14) && node_.outputs.size() > 1) {
      refuse("its form for training", 14);
    }
  }

  void convert_others() {
    convert_dropout();
    convert_batch_norm();
    if (crosses("Split", 18) && input(1) == kNone) {
      spec_.attributes.set("num_outputs", static_cast<int64_t>(node_.outputs.size()));
    } else if (crosses("Scatter", 11)) {
      spec_.type = "ScatterElements";
    } else if (crosses("RoiAlign", 16)) {
      spec_.attributes.set("coordinate_transformation_mode", std::string("output_half_pixel"));
    } else if (crosses("GridSample", 20)) {
      const auto mode = old_.get<std::string>("mode", "bilinear");
      spec_.attributes.set("mode", mode.starts_with("bi") ? mode.substr(2) : mode);
    } else if (crosses("Scan", 9)) {
      refuse("a Scan over batches", 9);
    } else if (crosses("GroupNormalization", 21)) {
      refuse("one scale and bias for each group", 21);
    }
  }

  void split_mask_from_offsets() {
    const DType dtype = rewrite_.value(input(2)).dtype;
    const std::vector thirds = {add_value("first_offsets", dtype), add_value("last_offsets", dtype),
                                add_value("mask_logits", dtype)};
    const OpSpec split{.type = "Split",
                       .attributes = {{"axis", int64_t{1}}, {"num_outputs", int64_t{3}}},
                       .opset = opset_,
                       .output_count = thirds.size()};
    before_.push_back({.op = make_op(split), .inputs = {input(2)}, .outputs = thirds});
    set_input(2, add_value("offsets", dtype));
    set_input(4, add_value("mask", dtype));
    before_.push_back(helper("Concat", {thirds[0], thirds[1]}, input(2), {{"axis", int64_t{1}}}));
    before_.push_back(helper("Sigmoid", {thirds[2]}, input(4)));
  }

  void convert_plugin() {
    if (!becomes_deform_conv(original_, opset_)) {
      return;
    }
    Tensors constants;
    for (const ValueId id : node_.inputs) {
      constants.push_back(graph_.constant(id));
    }
    const DeformConvForm form = dynamic_cast<const DcnOp&>(*node_.op).standard_form(constants);
    std::vector<ValueId> inputs;
    for (const size_t position : form.inputs) {
      inputs.push_back(input(position));
    }
    node_.inputs = std::move(inputs);
    spec_ = {.type = "DeformConv", .attributes = form.attributes, .accumulator = spec_.accumulator};
    if (form.offsets_hold_mask) {
      split_mask_from_offsets();
    }
  }

  Node cast(ValueId from, ValueId to) const {
    const DType type = rewrite_.value(to).dtype;
    Attributes attributes = {{"to", static_cast<int64_t>(type)}};
    if (type == DType::Float8E5M2) {
      attributes.set("saturate", int64_t{0});  // so that an infinity which was moved stays one
    }
    return helper("Cast", {from}, to, std::move(attributes));
  }

  DType wide_type(ValueId id) const { return widened_type(carrier_of(rewrite_.value(id).dtype)); }

  /// A narrow node computes in float32 and rounds its results, which casts can say in any opset.
  /// Low-bit values are only moved, and survive a wider type.
  void compute_in_wide_types(int needed) {
    const bool quantizes = node_.op->traits().quantizes || node_.op->traits().dequantizes;
    const auto is_narrow = [&](ValueId id) {
      return id != kNone && wide_type(id) != rewrite_.value(id).dtype &&
             !(quantizes && is_low_bit(rewrite_.value(id).dtype));
    };
    const auto is_bfloat16 = [&](ValueId id) {
      return id != kNone && rewrite_.value(id).dtype == DType::BFloat16;
    };
    const bool can_cast =
        opset_ >= 13 || std::none_of(node_.inputs.begin(), node_.inputs.end(), is_bfloat16);
    if (const int least = opset_for_quantization(graph_, original_); least > opset_) {
      fail(ErrorKind::Unsupported,
           "ONNX allows its quantized types and scales from opset {}, not in {}", least, opset_);
    }
    if (!can_cast || !bodies_of(node_).empty() ||
        std::none_of(node_.inputs.begin(), node_.inputs.end(), is_narrow)) {
      fail(ErrorKind::Unsupported, "ONNX allows its element types from opset {}, not in {}", needed,
           opset_);
    }
    for (ValueId& id : node_.inputs) {
      if (is_narrow(id)) {
        const ValueId wide = rewrite_.add_copy(id, wide_type(id));
        before_.push_back(cast(id, wide));
        id = wide;
      }
    }
    for (ValueId& id : node_.outputs) {
      if (is_narrow(id)) {
        const ValueId wide = rewrite_.add_copy(id, wide_type(id));
        after_.insert(after_.begin(), cast(wide, id));
        id = wide;
      }
    }
  }

  const Graph& graph_;
  const Node& original_;
  Node node_;
  OpSpec spec_;
  OpReader old_;
  int opset_;
  Rewrite& rewrite_;
  std::vector<Node> before_;
  std::vector<Node> after_;
};

std::vector<Node> converted_node(const Graph& graph, Node node, int opset, Rewrite& rewrite) {
  if (const auto* unsupported = dynamic_cast<const UnsupportedOp*>(node.op.get())) {
    if (node.op->spec().opset < opset) {
      fail(ErrorKind::Unsupported, "it cannot be spelled for opset {}, since {}", opset,
           unsupported->reason());
    }
    return {node};
  }
  if (const auto* supplied = dynamic_cast<const PluginOp*>(node.op.get())) {
    node.op = supplied->at_version(opset);
    return {node};
  }
  if (!bodies_of(node).empty()) {
    node = with_bodies(node, [&](const Graph& body) { return raise_opset(body, opset); });
  }
  return Respelling(graph, node, opset, rewrite).nodes();
}

}  // namespace

Graph raise_opset(const Graph& graph, int opset) {
  if (opset < graph.opset() || opset > kLatestOpset) {
    fail(ErrorKind::Usage, "this model can be written at opsets {} to {}, but not at {}",
         graph.opset(), kLatestOpset, opset);
  }
  Rewrite rewrite(graph);
  rewrite.set_opset(opset);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    const Node& node = graph.node(id);
    if (node.op->spec().domain.empty() || becomes_deform_conv(node, opset)) {
      within(describe(node),
             [&] { rewrite.replace({id}, converted_node(graph, node, opset, rewrite)); });
    }
  }
  return std::move(rewrite).finish();
}

}  // namespace plumb
