#pragma once

// What the rule for one of TFLite's operators works with. Most of them are TensorFlow's, and share
// its rules and its way with layouts.
//
// A rule always computes on reals. Where the file's tensors are quantized, the importer puts
// DequantizeLinear before it and QuantizeLinear after it, which the engine runs on integers.

#include "formats/tensorflow/step.h"
#include "formats/tflite/file.h"

namespace plumb::tflite {

using tensorflow::Edge;
using tensorflow::Edges;

class Operator : public tensorflow::Step {
 public:
  /// `node` only names it. It and the file must outlive the operator.
  Operator(tensorflow::Translation& translation, const tensorflow::NodeDef& node, Edges inputs,
           const File& file, const OperatorInfo& info)
      : Step(translation, node, std::move(inputs)), file_(file), info_(info) {}

  bool has(size_t input) const { return input < input_count() && info_.inputs[input] != kNone; }

  /// Fails unless it has all these inputs.
  void require_inputs(std::initializer_list<size_t> inputs) const;

  /// All its inputs. Fails if one is omitted.
  Edges inputs();

  const TensorInfo& input_info(size_t input) const;
  const TensorInfo& output_info() const { return file_.tensors()[info_.outputs.front()]; }
  const TensorInfo& inner_info(size_t position) const;
  size_t output_count() const { return info_.outputs.size(); }

  /// Its options, if they are of that kind, and otherwise the defaults.
  template <typename Table>
  const Table& options(wire::Options kind) const {
    return *static_cast<const Table*>(options_table(kind));
  }

  std::span<const uint8_t> custom_options() const;

  /// Applies the rule for TensorFlow's operator of that name.
  Edges as(const std::string& type, Edges inputs, Attributes attributes = {}) const {
    return translation().apply(type, std::move(inputs), std::move(attributes));
  }

  /// What `weights`, which come from `input`, are stored as, if they are quantized. Fails unless
  /// they are symmetric int8, with any scales along `channel_axis`.
  std::optional<QuantizedConstant> symmetric_weights(size_t input, ValueId weights,
                                                     int64_t channel_axis) const;

  ValueId activated(ValueId x, wire::Activation activation) const;
  Edge activated(Edge x, wire::Activation activation) const {
    return {activated(x.id, activation), x.is_moved};
  }

 private:
  const void* options_table(wire::Options kind) const;

  const File& file_;
  const OperatorInfo& info_;
};

using Rule = std::function<Edges(Operator&)>;
using Rules = std::map<std::string_view, Rule, std::less<>>;

void add_layer_rules(Rules& rules);
void add_tensor_rules(Rules& rules);
Edges sequence_lstm(Operator& op);
Edges detection_post_process(Operator& op);
Edges padded_suppression(Operator& op);

}  // namespace plumb::tflite
