#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/draft/facts.h"
#include "ops/builder.h"
#include "support/error.h"

namespace plumb {

/// How integers stand for reals: real = (level - zero) * scale.
struct Quantization {
  Tensor scales;  ///< A float32 scalar, or one for each entry of `axis`.
  Tensor zeros;   ///< As many, in the type of the levels.
  int64_t axis = 0;
};

/// Constant levels, such as a layer's quantized weights.
struct QuantizedConstant {
  Tensor levels;
  Quantization quantization;
};

/// An ONNX graph under construction. Most formats express weights, sizes and axes as computations,
/// so this folds constants and infers shapes as nodes are added. A rule may add nodes and abandon
/// them: only what the outputs need is kept, and names are assigned last.
class Draft final : public GraphBuilder {
 public:
  struct Output {
    std::string name;
    ValueId id;
  };

  Draft() : GraphBuilder(kTranslationOpset) {}

  /// What is made from now on stands for these nodes of the user's, and is named after the first.
  void stand_for(std::vector<std::string> sources) { sources_ = std::move(sources); }
  const std::vector<std::string>& sources() const { return sources_; }

  ValueId input(const std::string& name, DType dtype, std::optional<Shape> shape);

  DType type_of(ValueId id) const override { return (*this)[id].dtype; }

  ValueId cast(ValueId x, DType dtype);

  /// These two rearrange a quantized constant's levels, so that its DequantizeLinear stays next to
  /// the layer that reads it, where runtimes look for it.
  ValueId transpose(ValueId x, const std::vector<int64_t>& order);
  ValueId reshape(ValueId x, const Shape& shape);

  ValueId unsqueeze(ValueId x, const std::vector<int64_t>& axes);
  ValueId squeeze(ValueId x, const std::vector<int64_t>& axes);
  ValueId concat(const ValueIds& parts, int64_t axis = 0);

  /// Some positions along the first axis.
  ValueId pick(ValueId x, const std::vector<int64_t>& positions);

  ValueId clip(ValueId x, double least, double most);

  /// `type` is one of ONNX's reductions, such as "ReduceMean".
  ValueId reduce(std::string_view type, ValueId x, const std::vector<int64_t>& axes,
                 bool keeps_axes);

  /// Neither is folded, since they say how a tensor is stored.
  ValueId quantize(ValueId x, const Quantization& quantization);
  ValueId dequantize(ValueId levels, const Quantization& quantization);
  ValueId dequantize(const QuantizedConstant& stored);

  /// What `id` is dequantized from, if that is a constant.
  std::optional<QuantizedConstant> quantized_constant(ValueId id) const;

  /// The reference stays valid while the draft grows. The type is Undefined past an unsupported
  /// node.
  const Facts& operator[](ValueId id) const { return values_.at(id).facts; }

  /// What to list for a node whose rule failed on these inputs. Nothing if the failure is the
  /// file's fault, which cannot be told past an unsupported node.
  std::optional<std::string> refusal_for(const Error& error, const ValueIds& inputs) const;

  /// Fills in unknown dimensions of `id`, and of the input that it comes from, with those that a
  /// consumer requires. This gives a shape to a placeholder that has none.
  void demand(ValueId id, Shape shape);

  /// Names a value that has no name yet. `is_users` if it is the user's tensor, layout and all.
  void name(ValueId id, const std::string& name, bool is_users);

  /// Names the node that writes `id`, if there is one. Others are named after what they stand for.
  void name_producer(ValueId id, const std::string& name);

  Graph finish(const std::vector<Output>& outputs) &&;

  /// The same for the body of a control-flow node, which keeps all its inputs. The last
  /// `capture_count` of them are values of the outer graph.
  GraphPtr finish_body(const ValueIds& outputs, size_t capture_count = 0) &&;

 private:
  struct DraftValue {
    Facts facts;
    std::string name;
    std::string fallback_name;
    bool is_users = false;
    NodeId producer = kNone;
  };

  ValueId add_value(Facts facts, std::string_view role);
  ValueId add_constant(const Tensor& value, std::string_view role) override;
  ValueIds add_node(const OpPtr& op, const ValueIds& inputs) override;
  ValueIds add_results(OpPtr op, const ValueIds& inputs, std::vector<Facts> results);
  ValueId apply_linear_map(std::string_view type, ValueId x, const Quantization& quantization);
  ValueIds name_outputs(const std::vector<Output>& outputs);
  std::vector<bool> drop_unneeded(const ValueIds& outputs);
  void name_nodes();

  std::vector<std::string> sources_;
  std::deque<DraftValue> values_;
  std::vector<Node> nodes_;
  ValueIds inputs_;
  std::optional<size_t> capture_count_;  // only for a body
};

}  // namespace plumb
