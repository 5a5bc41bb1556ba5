#include "diagnose/runtimes/workarounds.h"

#include <algorithm>
#include <set>
#include <utility>

#include "diagnose/runtimes/equivalents.h"
#include "diagnose/runtimes/saturation.h"
#include "graph/match.h"
#include "ops/quantized/quantize.h"
#include "passes/raise_opset.h"
#include "support/error.h"

namespace plumb {
namespace {

/// A second size for dynamic dimensions, to find which shapes depend on them. Most networks accept
/// it, and few samples have it.
constexpr int64_t kOtherSize = 352;

class WorkaroundList {
 public:
  WorkaroundList(const Bisection& bisection, const RuntimeFault& fault)
      : original_(bisection.graph()),
        fault_(fault),
        graph_(raise_opset(bisection.graph(), std::max(bisection.graph().opset(), Splice::kOpset))),
        sample_shapes_(graph_, operands_of(bisection.sample().inputs)),
        other_shapes_(graph_, guess_inputs(graph_, kOtherSize)) {
    const std::set<std::string> names(fault.finding.nodes.begin(), fault.finding.nodes.end());
    for (NodeId id = 0; id < graph_.nodes().size(); ++id) {
      const Node& node = graph_.node(id);
      if (names.contains(node.name) && node.outputs.size() == 1 && !node.inputs.empty()) {
        faulty_.push_back(id);
      }
    }
  }

  std::vector<Workaround> all() && {
    if (fault_.last == kNone) {
      return {{"rewritten-file", "Wrote the file afresh, with the same nodes.", {}, original_}};
    }
    if (std::any_of(faulty_.begin(), faulty_.end(),
                    [&](NodeId id) { return signed_weights_of(graph_.node(id)) != kNone; })) {
      add_unsigned_weights();
    }
    const bool is_fusion = fault_.culprit && fault_.culprit->piece.size() > 1;
    const bool is_fused_with_later = original_.node(fault_.last).name != fault_.finding.node;
    // If only the fusion is wrong, first try to prevent it and leave the nodes as they are.
    if (is_fusion) {
      add_barriers(is_fused_with_later);
    }
    for (const Equivalent& equivalent : equivalents()) {
      add(equivalent.method, fmt::format("Wrote it {}.", equivalent.description), equivalent.write);
    }
    // This changes the model's bindings, so it comes last.
    if (is_fusion) {
      add_extra_outputs(is_fused_with_later);
    }
    return std::move(list_);
  }

 private:
  void add(std::string_view method, std::string description,
           const std::function<bool(Splice&)>& write) {
    Rewrite rewrite(graph_);
    std::set<NodeId> replaced;
    std::vector<std::string> rewritten;
    try {
      for (const NodeId id : faulty_) {
        Splice splice(graph_, rewrite, replaced, {sample_shapes_, other_shapes_}, id);
        if (write(splice)) {
          rewritten.push_back(graph_.node(id).name);
        }
      }
      if (!rewritten.empty()) {
        list_.push_back({std::string(method), std::move(description), std::move(rewritten),
                         raise_opset(std::move(rewrite).finish(), graph_.opset())});
      }
    } catch (const Error&) {
      // Some node has no such form in its types, or its shapes are not known.
    }
  }

  /// The input that a node is likeliest to be fused with: the one computed last.
  size_t fused_input(const Node& node) const {
    const auto producer_rank = [&](ValueId id) {
      return id == kNone ? 0 : graph_.producer(id) + 1;
    };
    const auto latest =
        std::max_element(node.inputs.begin(), node.inputs.end(),
                         [&](auto a, auto b) { return producer_rank(a) < producer_rank(b); });
    return static_cast<size_t>(latest - node.inputs.begin());
  }

  /// Optimizers remove an Identity early or not at all, and few see through Max(x, x).
  void add_barriers(bool is_after) {
    for (const std::string_view type : {"Identity", "Max"}) {
      const auto write = [&](Splice& splice) {
        const auto barrier = [&](ValueId id) {
          return splice.apply(type, std::vector(type == "Max" ? 2 : 1, id));
        };
        std::vector<ValueId> inputs = splice.node().inputs;
        if (is_after) {
          barrier(splice.repeat(inputs));
        } else {
          ValueId& input = inputs[fused_input(splice.node())];
          input = barrier(input);
          splice.repeat(inputs);
        }
        return splice.finish();
      };
      add("barrier",
          fmt::format("Put {} {} it, which changes no value but prevents the fusion.",
                      type == "Max" ? "Max(x, x)" : "an Identity", is_after ? "after" : "before"),
          write);
    }
  }

  void add_extra_outputs(bool is_after) {
    std::vector<ValueId> tensors;
    std::vector<std::string> nodes;
    for (const NodeId id : faulty_) {
      const Node& node = graph_.node(id);
      tensors.push_back(is_after ? node.outputs[0] : node.inputs[fused_input(node)]);
      nodes.push_back(node.name);
    }
    list_.push_back({"extra-output",
                     fmt::format("Made its {} a further output, which prevents the fusion. The "
                                 "calling program has to bind it, and can ignore it.",
                                 is_after ? "result" : "input"),
                     std::move(nodes), with_more_outputs(graph_, tensors)});
  }

  /// The DequantizeLinear of a layer's int8 weights, or kNone.
  NodeId signed_weights_of(const Node& node) const {
    const ValueId weights = may_saturate(node) ? node.input(LayerTraits::kWeights) : kNone;
    const NodeMatch dequantize = NodeMatch::producer(graph_, weights).has(&Traits::dequantizes);
    return dequantize.constant(0).dtype() == DType::Int8 ? dequantize.id() : kNone;
  }

  /// Every layer is changed, since other samples make other layers saturate.
  void add_unsigned_weights() {
    constexpr int64_t kShift = 128;
    const auto shifted = [](const Tensor& levels) {
      std::vector<int64_t> values = levels.to_int64s();
      std::for_each(values.begin(), values.end(), [](int64_t& value) { value += kShift; });
      return Tensor::of(levels.shape(), values).converted(DType::UInt8);
    };
    const std::vector<NodeId> layers = std::exchange(faulty_, {});
    for (const Node& node : graph_.nodes()) {
      if (const NodeId weights = signed_weights_of(node); weights != kNone) {
        faulty_.push_back(weights);
      }
    }
    add("unsigned-weights",
        "Stored every layer's weights as uint8 around 128. They are the same numbers, and kernels "
        "for unsigned weights do not saturate; they are slower.",
        [&](Splice& splice) {
          std::vector<ValueId> inputs = splice.node().inputs;
          const Tensor zeros = inputs.size() > 2 ? graph_.constant(inputs[2])
                                                 : Tensor(DType::Int8, splice.shape_of(inputs[1]));
          inputs = {splice.constant(shifted(graph_.constant(inputs[0]))), inputs[1],
                    splice.constant(shifted(zeros))};
          splice.repeat(inputs);
          return splice.finish();
        });
    if (!list_.empty()) {
      list_.back().nodes = fault_.finding.nodes;
    }
    faulty_ = layers;
  }

  const Graph& original_;
  const RuntimeFault& fault_;
  Graph graph_;  // in an opset to which a splice's nodes can be converted
  ShapeWalk sample_shapes_;
  ShapeWalk other_shapes_;
  std::vector<NodeId> faulty_;
  std::vector<Workaround> list_;
};

}  // namespace

std::vector<Workaround> workarounds_for(const Bisection& bisection, const RuntimeFault& fault) {
  return WorkaroundList(bisection, fault).all();
}

}  // namespace plumb
