#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "formats/tensorflow/facts.h"
#include "ops/builder.h"

namespace plumb::tensorflow {

/// An ONNX graph under construction. TensorFlow expresses weights, sizes and axes as computations,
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
  ValueId transpose(ValueId x, const std::vector<int64_t>& order);
  ValueId unsqueeze(ValueId x, const std::vector<int64_t>& axes);
  ValueId squeeze(ValueId x, const std::vector<int64_t>& axes);
  ValueId concat(const ValueIds& parts, int64_t axis = 0);

  /// Some positions along the first axis.
  ValueId pick(ValueId x, const std::vector<int64_t>& positions);

  /// The reference stays valid while the draft grows. The type is Undefined past an unsupported
  /// node.
  const Facts& operator[](ValueId id) const { return values_.at(id).facts; }

  /// Fills in unknown dimensions of `id`, and of the input that it comes from, with those that a
  /// consumer requires. This gives a shape to a placeholder that has none.
  void demand(ValueId id, Shape shape);

  /// Names a value that has no name yet. `is_users` if it is the user's tensor, layout and all.
  void name(ValueId id, const std::string& name, bool is_users);

  /// Names the node that writes `id`, if there is one. Others are named after what they stand for.
  void name_producer(ValueId id, const std::string& name);

  Graph finish(const std::vector<Output>& outputs) &&;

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
  ValueIds name_outputs(const std::vector<Output>& outputs);
  std::vector<bool> drop_unneeded(const ValueIds& outputs);
  void name_nodes();

  std::vector<std::string> sources_;
  std::deque<DraftValue> values_;
  std::vector<Node> nodes_;
  ValueIds inputs_;
};

}  // namespace plumb::tensorflow
