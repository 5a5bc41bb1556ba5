#include "formats/tflite/load_tflite.h"

#include "formats/draft/fold_layers.h"
#include "formats/tflite/operator.h"
#include "ops/evaluate.h"
#include "ops/quantized/quantize.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::tflite {
namespace {

Rules all_rules() {
  Rules rules;
  add_layer_rules(rules);
  add_tensor_rules(rules);
  return rules;
}

std::string why_unsupported(const std::string& type) {
  if (type == "edgetpu-custom-op") {
    return "the model is compiled for the Edge TPU, whose code only that device reads; give the "
           "file from before edgetpu_compiler";
  }
  if (type.starts_with("Flex")) {
    return fmt::format("{} needs TensorFlow itself; convert with TFLITE_BUILTINS alone", type);
  }
  return fmt::format("TFLite's operator {} is not supported", type);
}

/// These work on levels as they are, even where the file gives their result another scale.
bool copies_levels(std::string_view type) {
  constexpr auto kTypes = std::to_array<std::string_view>({"AVERAGE_POOL_2D",
                                                           "BROADCAST_TO",
                                                           "DEPTH_TO_SPACE",
                                                           "EXPAND_DIMS",
                                                           "GATHER",
                                                           "GATHER_ND",
                                                           "MAXIMUM",
                                                           "MAX_POOL_2D",
                                                           "MINIMUM",
                                                           "MIRROR_PAD",
                                                           "PAD",
                                                           "PADV2",
                                                           "RESHAPE",
                                                           "RESIZE_BILINEAR",
                                                           "RESIZE_NEAREST_NEIGHBOR",
                                                           "REVERSE_V2",
                                                           "SLICE",
                                                           "SPACE_TO_DEPTH",
                                                           "SPLIT",
                                                           "SPLIT_V",
                                                           "SQUEEZE",
                                                           "STRIDED_SLICE",
                                                           "TILE",
                                                           "TRANSPOSE"});
  return std::find(kTypes.begin(), kTypes.end(), type) != kTypes.end();
}

bool has_weights(std::string_view type) {
  return type.find("CONV") != std::string_view::npos || type == "FULLY_CONNECTED" ||
         type == "BATCH_MATMUL" || type == "EMBEDDING_LOOKUP" || type == "GATHER" ||
         type == "DEQUANTIZE" || type == "UNIDIRECTIONAL_SEQUENCE_LSTM";
}

class Translator {
 public:
  Translator(const File& file, const LoadOptions& options)
      : file_(file), options_(options), tensors_(file.tensors().size()) {}

  Model translate() && {
    for (const size_t input : file_.inputs()) {
      add_input(input, file_.tensors()[input].shape);
    }
    for (const OperatorInfo& op : file_.operators()) {
      // One without results only keeps state, and whatever reads that is refused.
      if (!op.outputs.empty()) {
        within(describe(op), [&] { visit(op); });
      }
    }
    Model model{.graph = std::move(draft()).finish(outputs())};
    model.info = {.graph_name = "tflite", .producer = "TFLite"};
    if (!variables_.empty()) {
      model.notes.push_back(fmt::format(
          "each run starts with zeros in {}, where LiteRT goes on from the run before unless it "
          "is reset",
          listed(variables_, 2)));
    }
    return model;
  }

 private:
  /// One of the file's tensors. The two differ only if it is quantized.
  struct Held {
    Edge stored;
    Edge real;
  };

  Draft& draft() { return state_.draft; }

  /// The levels' quantization, if the tensor is computed on as reals. An int32 is so only as a
  /// bias.
  const Quantization* quantization_of(size_t tensor) const {
    const TensorInfo& info = file_.tensors()[tensor];
    return info.quantization && is_quantized_type(info.dtype) ? &*info.quantization : nullptr;
  }

  Quantization in_layout(Quantization quantization, Edge x) {
    if (x.is_moved && quantization.scales.size() > 1) {
      quantization.axis = tensorflow::moved_axis(quantization.axis, draft()[x.id].shape->size());
    }
    return quantization;
  }

  void hold(size_t tensor, Edge stored, const std::string& maker) {
    const TensorInfo& info = file_.tensors()[tensor];
    if (tensors_[tensor].stored.id != kNone) {
      fail(ErrorKind::Malformed, "tensor '{}' is written twice", info.name);
    }
    state_.name(stored, {info.name, maker});
    Edge real = stored;
    if (const Quantization* quantization = quantization_of(tensor);
        quantization != nullptr && draft().type_of(stored.id) == info.dtype) {
      real.id = draft().dequantize(stored.id, in_layout(*quantization, stored));
    }
    tensors_[tensor] = {stored, real};
  }

  void add_input(size_t tensor, const std::optional<Shape>& shape) {
    const TensorInfo& info = file_.tensors()[tensor];
    if (!info.refusal.empty()) {
      fail(ErrorKind::Unsupported, "{}", info.refusal);
    }
    draft().stand_for({info.name});
    hold(tensor, draft().input(info.name, info.dtype, shape), "");
  }

  Tensor initial_value(size_t tensor) {
    const TensorInfo& info = file_.tensors()[tensor];
    Tensor value = file_.constant(tensor);
    if (!value && info.def->is_variable()) {
      // One item of a batch, which a reader repeats.
      const Shape row = {1, info.shape.empty() ? 1 : info.shape.back()};
      require_within(options_.limits, info.dtype, row);
      variables_.push_back(fmt::format("'{}'", info.name));
      const Tensor zero = info.quantization ? info.quantization->zeros : Tensor(info.dtype, {1});
      return evaluate(draft().make("Expand"), {zero, Tensor::vector(row)}).front();
    }
    if (!value) {
      fail(ErrorKind::Malformed, "tensor '{}' is read, but no operator before has written it",
           info.name);
    }
    // Many tensors may share one buffer.
    constant_bytes_ += static_cast<int64_t>(value.byte_size());
    options_.limits.require_memory(constant_bytes_, "the constants up to here");
    return value;
  }

  const Held& held(size_t tensor) {
    const TensorInfo& info = file_.tensors()[tensor];
    if (tensors_[tensor].stored.id == kNone) {
      hold(tensor, draft().constant(initial_value(tensor)), "");
    }
    if (Held& bias = tensors_[tensor];
        info.quantization && bias.real.id == bias.stored.id && draft()[bias.stored.id].constant) {
      bias.real = real_bias(bias.stored.id, *info.quantization);
    }
    return tensors_[tensor];
  }

  /// ONNX cannot dequantize the int64 bias of a layer with 16-bit activations.
  ValueId real_bias(ValueId levels, const Quantization& quantization) {
    if (draft().type_of(levels) == DType::Int32) {
      return draft().dequantize(levels, quantization);
    }
    return draft().apply(
        "Mul", {draft().cast(levels, DType::Float32), draft().constant(quantization.scales)});
  }

  Edge input_of(const OperatorInfo& op, size_t tensor) {
    if (tensor == kNone) {
      return {};
    }
    const Held& input = held(tensor);
    // Only a layer's integers matter to a runtime. Other constants are simpler as floats.
    if (draft().quantized_constant(input.real.id) && !has_weights(op.type)) {
      const QuantizedConstant stored = *draft().quantized_constant(input.real.id);
      const Quantization& by = stored.quantization;
      const OpPtr dequantize = draft().make("DequantizeLinear", {{"axis", by.axis}});
      const bool reads_levels =
          op.type == "CAST" || op.type == "DENSIFY" || !is_quantized_type(stored.levels.dtype());
      return reads_levels ? input.stored
                          : draft().constant(
                                evaluate(dequantize, {stored.levels, by.scales, by.zeros}).front());
    }
    return op.type == "CAST" ? input.stored : input.real;
  }

  std::string refusal_of(const OperatorInfo& op) const {
    if (!rules_.contains(op.type)) {
      return why_unsupported(op.type);
    }
    for (const std::vector<size_t>* tensors : {&op.inputs, &op.outputs}) {
      for (const size_t tensor : *tensors) {
        if (tensor != kNone && !file_.tensors()[tensor].refusal.empty()) {
          return file_.tensors()[tensor].refusal;
        }
      }
    }
    return "";
  }

  void visit(const OperatorInfo& op) {
    draft().stand_for({op.name});
    Edges inputs;
    for (const size_t tensor : op.inputs) {
      const bool is_readable = tensor != kNone && file_.tensors()[tensor].refusal.empty();
      inputs.push_back(is_readable ? input_of(op, tensor) : Edge());
    }
    const Edges results = translated(op, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      const TensorInfo& info = file_.tensors()[op.outputs[i]];
      if (!info.shape.empty()) {
        draft().demand(results[i].id, Shape(info.shape.size(), kOpen));
      }
      if (std::count(options_.new_inputs.begin(), options_.new_inputs.end(), info.name) > 0) {
        const std::optional<Shape> shape = draft()[state_.plain(results[i])].shape;
        add_input(op.outputs[i],
                  draft().type_of(results[i].id) == DType::Undefined ? info.shape : shape);
      } else {
        hold(op.outputs[i], results[i], op.name);
      }
    }
  }

  /// The results as the file stores them, or placeholders for them.
  Edges translated(const OperatorInfo& op, const Edges& inputs) {
    const auto plain_inputs = [&] {
      ValueIds plain;
      for (const Edge input : inputs) {
        plain.push_back(state_.plain(input));
      }
      return plain;
    };
    std::optional<std::string> refusal = refusal_of(op);
    try {
      if (refusal->empty()) {
        return apply_rule(op, inputs);
      }
    } catch (const Error& error) {
      refusal = draft().refusal_for(error, plain_inputs());
      if (!refusal) {
        throw;
      }
    }
    const ValueIds plain = plain_inputs();
    draft().stand_for({op.name});
    const ValueIds outputs = draft().unsupported(
        {.type = op.type, .opset = 1, .output_count = op.outputs.size(), .domain = "tflite"},
        *refusal, plain);
    return {outputs.begin(), outputs.end()};
  }

  Edges apply_rule(const OperatorInfo& info, const Edges& inputs) {
    tensorflow::NodeDef node{.name = info.name};
    node.spec.type = info.type;
    Operator op(state_, node, inputs, file_, info);
    Edges results = rules_.find(info.type)->second(op);
    if (results.size() != info.outputs.size()) {
      fail(ErrorKind::Malformed, "it has {}, but gives {}",
           counted(std::ssize(info.outputs), "output"), results.size());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].is_moved && op.rank_of(results[i]).value_or(0) < 3) {
        fail(ErrorKind::BadShape, "its inputs and options do not fit together");
      }
      results[i].id = as_stored(results[i], info.outputs[i], rounding_of(info, i));
    }
    return results;
  }

  /// How the reals of an operator's result become its levels, if it has any.
  const Quantization* rounding_of(const OperatorInfo& op, size_t output) const {
    const Quantization* own = quantization_of(op.outputs[output]);
    if (own == nullptr || !copies_levels(op.type)) {
      return own;
    }
    // Scales by channel may have moved with their axis.
    const Quantization* inputs =
        quantization_of(op.type == "SPLIT" ? op.inputs.back() : op.inputs.front());
    return inputs != nullptr && inputs->scales.size() == 1 ? inputs : own;
  }

  ValueId as_stored(Edge result, size_t tensor, const Quantization* quantization) {
    const TensorInfo& info = file_.tensors()[tensor];
    ValueId id = result.id;
    if (quantization != nullptr && !is_integer(draft().type_of(id))) {
      id = draft().quantize(id, in_layout(*quantization, result));
    }
    const DType computed = draft().type_of(id);
    if (computed != info.dtype && computed != DType::Undefined &&
        !(is_integer(computed) && is_integer(info.dtype))) {
      fail(ErrorKind::Unsupported, "its result is declared as {}, which it does not make of {}",
           name_of(info.dtype), name_of(computed));
    }
    return computed == DType::Undefined ? id : draft().cast(id, info.dtype);
  }

  /// A quantized result is transposed as reals, so that each QuantizeLinear has only
  /// DequantizeLinear nodes as readers. The engine moves the levels all the same.
  ValueId output_value(size_t tensor) {
    const TensorInfo& info = file_.tensors()[tensor];
    draft().stand_for({info.name});
    if (!info.refusal.empty() && tensors_[tensor].stored.id == kNone) {
      fail(ErrorKind::Unsupported, "{}", info.refusal);
    }
    const Held& output = held(tensor);
    if (!output.stored.is_moved || output.real.id == output.stored.id) {
      return state_.plain(output.stored);
    }
    return draft().quantize(state_.plain(output.real), *info.quantization);
  }

  /// The file's own, and those of its other tensors that the caller will ask for.
  std::vector<Draft::Output> outputs() {
    std::vector<size_t> wanted = file_.outputs();
    for (const std::vector<std::string>* names : {&options_.outputs, &options_.added_outputs}) {
      for (const std::string& name : *names) {
        wanted.push_back(file_.find_tensor(name));
      }
    }
    std::vector<Draft::Output> outputs;
    std::vector<bool> is_taken(tensors_.size());
    for (const size_t tensor : wanted) {
      if (tensor != kNone && !is_taken[tensor]) {
        is_taken[tensor] = true;
        outputs.push_back({file_.tensors()[tensor].name, output_value(tensor)});
      }
    }
    if (outputs.empty()) {
      fail(ErrorKind::Malformed, "it has no outputs; name one with <<output TENSOR>>");
    }
    return outputs;
  }

  const File& file_;
  const LoadOptions& options_;
  const Rules rules_ = all_rules();
  tensorflow::Translation state_;
  std::vector<Held> tensors_;
  std::vector<std::string> variables_;
  int64_t constant_bytes_ = 0;
};

}  // namespace
}  // namespace plumb::tflite

namespace plumb {

std::optional<Model> load_tflite(const std::string& path, const LoadOptions& options) {
  const std::unique_ptr<const tflite::File> file = tflite::File::open(path, options.limits);
  if (!file) {
    return std::nullopt;
  }
  return within(path, [&] {
    Model model = tflite::Translator(*file, options).translate();
    model.graph.set_limits(options.limits);
    model.graph = fold_layers(model.graph);
    return model;
  });
}

}  // namespace plumb
