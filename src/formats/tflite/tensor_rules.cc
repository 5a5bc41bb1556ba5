// Arithmetic, reductions and data movement: nearly all TensorFlow's operators under other names.

#include "formats/draft/formulas.h"
#include "formats/tflite/operator.h"

namespace plumb::tflite {
namespace {

using wire::Options;

/// Those that have the same inputs as TensorFlow's, and no options. A type of index that the file
/// asks for is that of its result, to which the importer casts.
constexpr auto kNamesakes = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"ABS", "Abs"},
    {"ADD_N", "AddN"},
    {"ARG_MAX", "ArgMax"},
    {"ARG_MIN", "ArgMin"},
    {"BATCH_TO_SPACE_ND", "BatchToSpaceND"},
    {"BROADCAST_TO", "BroadcastTo"},
    {"CEIL", "Ceil"},
    {"COS", "Cos"},
    {"ELU", "Elu"},
    {"EQUAL", "Equal"},
    {"EXP", "Exp"},
    {"EXPAND_DIMS", "ExpandDims"},
    {"FILL", "Fill"},
    {"FLOOR", "Floor"},
    {"FLOOR_DIV", "FloorDiv"},
    {"FLOOR_MOD", "FloorMod"},
    {"GATHER_ND", "GatherNd"},
    {"GREATER", "Greater"},
    {"GREATER_EQUAL", "GreaterEqual"},
    {"LESS", "Less"},
    {"LESS_EQUAL", "LessEqual"},
    {"LOG", "Log"},
    {"LOGICAL_AND", "LogicalAnd"},
    {"LOGICAL_NOT", "LogicalNot"},
    {"LOGICAL_OR", "LogicalOr"},
    {"LOGISTIC", "Sigmoid"},
    {"LOG_SOFTMAX", "LogSoftmax"},
    {"MAXIMUM", "Maximum"},
    {"MINIMUM", "Minimum"},
    {"NEG", "Neg"},
    {"NOT_EQUAL", "NotEqual"},
    {"PAD", "Pad"},
    {"PADV2", "PadV2"},
    {"POW", "Pow"},
    {"RANGE", "Range"},
    {"RANK", "Rank"},
    {"RELU", "Relu"},
    {"RELU6", "Relu6"},
    {"REVERSE_V2", "ReverseV2"},
    {"ROUND", "Round"},
    {"RSQRT", "Rsqrt"},
    {"SELECT", "Select"},
    {"SELECT_V2", "SelectV2"},
    {"SHAPE", "Shape"},
    {"SIGN", "Sign"},
    {"SIN", "Sin"},
    {"SLICE", "Slice"},
    {"SPACE_TO_BATCH_ND", "SpaceToBatchND"},
    {"SQRT", "Sqrt"},
    {"SQUARE", "Square"},
    {"SQUARED_DIFFERENCE", "SquaredDifference"},
    {"TANH", "Tanh"},
    {"TILE", "Tile"},
    {"TOPK_V2", "TopKV2"},
    {"TRANSPOSE", "Transpose"},
    {"WHERE", "Where"},
    {"ZEROS_LIKE", "ZerosLike"},
});

int64_t flag(bool value) {
  return value ? 1 : 0;
}

/// TensorFlow's operator, with the attributes that `read` makes of the options.
template <typename Table, typename Read>
Rule with_options(const std::string& type, Options kind, Read read) {
  return [type, kind, read](Operator& op) {
    return op.as(type, op.inputs(), read(op.options<Table>(kind)));
  };
}

/// For an operator whose one option is one attribute.
template <typename Table>
Rule with_option(const std::string& type, Options kind, const std::string& attribute) {
  return with_options<Table>(type, kind, [attribute](const Table& options) {
    if constexpr (std::is_same_v<Table, wire::Real>) {
      return Attributes{{attribute, options.value()}};
    } else {
      return Attributes{{attribute, int64_t{options.value()}}};
    }
  });
}

Rule arithmetic(const std::string& type, Options kind) {
  return [type, kind](Operator& op) {
    const Edge result = op.as(type, op.inputs()).front();
    return Edges{op.activated(result, op.options<wire::Fused>(kind).activation())};
  };
}

/// A function of each element, which keeps the layout.
Rule elementwise(const std::function<ValueId(Operator& op, ValueId x)>& formula) {
  return [formula](Operator& op) {
    const Edge x = op.inputs().front();
    return Edges{{formula(op, x.id), x.is_moved}};
  };
}

Edges concatenation(Operator& op) {
  const auto& options = op.options<wire::Concat>(Options::Concat);
  Edges inputs = op.inputs();
  inputs.emplace_back(op.draft().constant(Tensor::scalar(options.axis())));
  return {op.activated(op.as("ConcatV2", inputs).front(), options.activation())};
}

/// The sizes are an input in most files, and an option in older ones.
Edges reshape(Operator& op) {
  op.require_inputs({0});
  if (op.has(1) && op.rank_of(op.edge(1)).value_or(1) == 1) {
    return op.as("Reshape", op.edges(0, 2));
  }
  Shape sizes = elements_of<int64_t>(op.options<wire::Ints>(Options::NewShape).values());
  if (sizes == Shape{0}) {
    sizes.clear();  // The oldest converter's word for a scalar.
  }
  return op.as("Reshape", {op.edge(0), op.draft().integers(sizes)});
}

Edges strided_slice(Operator& op) {
  const auto& options = op.options<wire::StridedSlice>(Options::StridedSlice);
  Edges inputs = op.inputs();
  if (options.has_relative_ends()) {
    op.require_inputs({1, 2});
    inputs[2] = op.draft().apply("Add", {op.indices(1), op.indices(2)});
  }
  return op.as("StridedSlice", inputs,
               {{"begin_mask", int64_t{options.begin_mask()}},
                {"end_mask", int64_t{options.end_mask()}},
                {"ellipsis_mask", int64_t{options.ellipsis_mask()}},
                {"new_axis_mask", int64_t{options.new_axis_mask()}},
                {"shrink_axis_mask", int64_t{options.shrink_axis_mask()}}});
}

Edges gather(Operator& op) {
  const auto& options = op.options<wire::Gather>(Options::Gather);
  Edges inputs = op.inputs();
  inputs.emplace_back(op.draft().constant(Tensor::scalar(options.axis())));
  return op.as("GatherV2", inputs, {{"batch_dims", int64_t{options.batch_axes()}}});
}

/// Updates of the same place add up.
Edges scatter_into_zeros(Operator& op) {
  Draft& draft = op.draft();
  op.require_inputs({0, 1, 2});
  const ValueId zeros = draft.apply("Expand", {draft.scalar(0, op.plain(1)), op.indices(2)});
  return {draft.apply("ScatterND", {zeros, op.indices(0), op.plain(1)},
                      {{"reduction", std::string("add")}})};
}

Rule split(const std::string& type) {
  return [type](Operator& op) {
    return op.as(type, op.inputs(), {{"num_split", static_cast<int64_t>(op.output_count())}});
  };
}

Edges prelu(Operator& op) {
  const tensorflow::Aligned inputs = align(op, op.inputs());
  return {{op.draft().apply("PRelu", inputs.ids), inputs.is_moved}};
}

void add_elementwise_rules(Rules& rules) {
  rules["ADD"] = arithmetic("Add", Options::Add);
  rules["DIV"] = arithmetic("Div", Options::Div);
  rules["MUL"] = arithmetic("Mul", Options::Mul);
  rules["SUB"] = arithmetic("Sub", Options::Sub);
  rules["LEAKY_RELU"] = with_option<wire::Real>("LeakyRelu", Options::LeakyAlpha, "alpha");
  rules["PRELU"] = prelu;
  rules["GELU"] = elementwise([](Operator& op, ValueId x) {
    return gelu(op.draft(), x, op.options<wire::Flag>(Options::GeluUsesTanh).value());
  });
  rules["HARD_SWISH"] =
      elementwise([](Operator& op, ValueId x) { return op.draft().apply("HardSwish", {x}); });
  rules["RELU_0_TO_1"] =
      elementwise([](Operator& op, ValueId x) { return op.draft().clip(x, 0, 1); });
  rules["RELU_N1_TO_1"] =
      elementwise([](Operator& op, ValueId x) { return op.draft().clip(x, -1, 1); });
  rules["FAKE_QUANT"] = with_options<wire::FakeQuant>(
      "FakeQuantWithMinMaxArgs", Options::FakeQuant, [](const wire::FakeQuant& options) {
        return Attributes{{"min", options.least()},
                          {"max", options.most()},
                          {"num_bits", int64_t{options.bits()}},
                          {"narrow_range", flag(options.is_narrow())}};
      });

  // These only change how a tensor is stored, which the importer sees to.
  rules["DENSIFY"] = rules["QUANTIZE"] = elementwise([](Operator& /*op*/, ValueId x) { return x; });
  rules["CAST"] = rules["DEQUANTIZE"] = elementwise(
      [](Operator& op, ValueId x) { return op.draft().cast(x, op.output_info().dtype); });
}

void add_movement_rules(Rules& rules) {
  rules["CONCATENATION"] = concatenation;
  rules["GATHER"] = gather;
  rules["RESHAPE"] = reshape;
  rules["SCATTER_ND"] = scatter_into_zeros;
  rules["SPLIT"] = split("Split");
  rules["SPLIT_V"] = split("SplitV");
  rules["STRIDED_SLICE"] = strided_slice;
  rules["DEPTH_TO_SPACE"] =
      with_option<wire::Integer>("DepthToSpace", Options::DepthToSpaceBlock, "block_size");
  rules["SPACE_TO_DEPTH"] =
      with_option<wire::Integer>("SpaceToDepth", Options::SpaceToDepthBlock, "block_size");
  rules["ONE_HOT"] = with_option<wire::Integer>("OneHot", Options::OneHotAxis, "axis");
  rules["EMBEDDING_LOOKUP"] = [](Operator& op) {
    op.require_inputs({0, 1});
    return op.as("Gather", {op.edge(1), op.edge(0)});
  };
  rules["MIRROR_PAD"] =
      with_options<wire::Flag>("MirrorPad", Options::MirrorsBorder, [](const wire::Flag& options) {
        return Attributes{{"mode", std::string(options.value() ? "SYMMETRIC" : "REFLECT")}};
      });
  rules["PACK"] = with_options<wire::Parts>("Pack", Options::Pack, [](const wire::Parts& options) {
    return Attributes{{"axis", int64_t{options.axis()}}};
  });
  rules["UNPACK"] =
      with_options<wire::Parts>("Unpack", Options::Unpack, [](const wire::Parts& options) {
        return Attributes{{"num", int64_t{options.count()}}, {"axis", int64_t{options.axis()}}};
      });
  rules["SQUEEZE"] =
      with_options<wire::Ints>("Squeeze", Options::SqueezedAxes, [](const wire::Ints& options) {
        return Attributes{{"squeeze_dims", elements_of<int64_t>(options.values())}};
      });
  const auto read_resize = [](const auto& options) {
    return Attributes{{"align_corners", flag(options.aligns_corners())},
                      {"half_pixel_centers", flag(options.has_half_pixels())}};
  };
  rules["RESIZE_BILINEAR"] =
      with_options<wire::Bilinear>("ResizeBilinear", Options::Bilinear, read_resize);
  rules["RESIZE_NEAREST_NEIGHBOR"] =
      with_options<wire::Nearest>("ResizeNearestNeighbor", Options::Nearest, read_resize);
}

void add_reduction_rules(Rules& rules) {
  for (const auto& [own, type] : {std::pair{"REDUCE_ALL", "All"},
                                  {"REDUCE_ANY", "Any"},
                                  {"REDUCE_MAX", "Max"},
                                  {"REDUCE_MIN", "Min"},
                                  {"REDUCE_PROD", "Prod"},
                                  {"SUM", "Sum"}}) {
    rules[own] = with_option<wire::Flag>(type, Options::KeepsAxes, "keep_dims");
  }
  rules["CUMSUM"] =
      with_options<wire::Cumsum>("Cumsum", Options::Cumsum, [](const wire::Cumsum& options) {
        return Attributes{{"exclusive", flag(options.is_exclusive())},
                          {"reverse", flag(options.is_reversed())}};
      });
}

}  // namespace

void add_tensor_rules(Rules& rules) {
  for (const auto& [own, type] : kNamesakes) {
    rules[own] = [type = type](Operator& op) { return op.as(std::string(type), op.inputs()); };
  }
  add_elementwise_rules(rules);
  add_movement_rules(rules);
  add_reduction_rules(rules);
}

}  // namespace plumb::tflite
