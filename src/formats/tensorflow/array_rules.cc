// Operators that reshape, join, pad and generate tensors.

#include <numeric>

#include "formats/tensorflow/step.h"
#include "support/error.h"

namespace plumb::tensorflow {
namespace {

Edges shapes(Step& step) {
  const DType dtype = step.element_type("out_type", DType::Int32);
  Edges results;
  for (const Edge input : step.edges(0, step.input_count())) {
    results.emplace_back(step.draft().cast(step.shape_of(input), dtype));
  }
  return results;
}

Edges size(Step& step) {
  Draft& draft = step.draft();
  const ValueId x = step.edge(0).id;
  const ValueId count =
      draft.apply("Size", {step.type() == "Rank" ? draft.apply("Shape", {x}) : x});
  return {draft.cast(count, step.element_type("out_type", DType::Int32))};
}

/// The sizes for a Reshape of `x` as a constant, if ONNX can spell those that are unknown: 0 for
/// its own batch, and -1 for what the others leave.
std::optional<Shape> spelled_sizes(const Tensor& partial, ValueId x) {
  Shape shape = partial.to_int64s();
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) {
    return std::nullopt;
  }
  shape[0] = shape[0] == batch_of(x) ? 0 : shape[0];
  if (std::count_if(shape.begin(), shape.end(), [](int64_t each) { return each < 0; }) > 1) {
    return std::nullopt;
  }
  std::replace_if(shape.begin(), shape.end(), is_unknown, int64_t{-1});
  return shape;
}

Edges reshape(Step& step) {
  Draft& draft = step.draft();
  const ValueId sizes = step.indices(1);
  const Tensor& partial = draft[sizes].partial;
  if (const auto spelled = partial ? spelled_sizes(partial, step.edge(0).id) : std::nullopt) {
    return {draft.apply("Reshape", {step.plain(0), draft.integers(*spelled)})};
  }
  // TensorFlow's 0 is a size, where ONNX's copies one; but ONNX forbids saying so beside a -1.
  const Tensor& known = partial ? partial : draft[sizes].constant;
  const Shape shape = known ? known.to_int64s() : Shape{0};
  const bool may_be_zero = std::any_of(shape.begin(), shape.end(),
                                       [](int64_t each) { return each == 0 || is_unknown(each); });
  Attributes attributes;
  if (may_be_zero && std::find(shape.begin(), shape.end(), -1) == shape.end()) {
    attributes.set("allowzero", int64_t{1});
  }
  return {draft.apply("Reshape", {step.plain(0), sizes}, attributes)};
}

Edges squeeze(Step& step) {
  const auto axes = step.get<Shape>("squeeze_dims", {});
  if (axes.empty()) {
    return {step.draft().apply("Squeeze", {step.plain(0)})};
  }
  const AxesOf x = without_axes(step, step.edge(0), axes);
  return {{step.draft().squeeze(x.id, x.axes), x.is_result_moved}};
}

Edges expand_dims(Step& step) {
  const int64_t wanted = step.require_constant(1, "axes").to_int64();
  const Edge x = step.edge(0);
  if (x.is_moved) {
    const size_t rank = step.require_rank(x) + 1;
    if (const int64_t axis = moved_axis(wanted, rank); axis >= 2 && rank <= kMaxRank) {
      return {{step.draft().unsqueeze(x.id, {axis}), true}};
    }
  }
  return {step.draft().unsqueeze(step.plain(0), {wanted})};
}

Edges transpose(Step& step) {
  const std::vector<int64_t> wanted = step.require_constant(1, "axes").to_int64s();
  const size_t rank = wanted.size();
  std::vector<int64_t> identity(std::min(rank, kMaxRank));
  std::iota(identity.begin(), identity.end(), 0);
  if (!std::is_permutation(wanted.begin(), wanted.end(), identity.begin(), identity.end()) ||
      step.rank_of(step.edge(0)).value_or(rank) != rank) {
    fail(ErrorKind::BadShape, "{} is not an order of its input's axes", to_string(wanted));
  }
  step.draft().demand(step.edge(0).id, Shape(rank, kOpen));
  const AxesOf x = along_axes(step, step.edge(0), wanted);
  if (rank >= 3 && x.axes == restored_order(rank)) {
    return {{x.id, true}};
  }
  return {step.draft().transpose(x.id, x.axes)};
}

Edges concat(Step& step) {
  const size_t count = std::max<size_t>(step.input_count(), 2);
  const bool is_axis_first = step.type() == "Concat";
  const int64_t axis = step.require_constant(is_axis_first ? 0 : count - 1, "axes").to_int64();
  const Edges inputs = is_axis_first ? step.edges(1, count) : step.edges(0, count - 1);
  const auto moved = std::find_if(inputs.begin(), inputs.end(), std::mem_fn(&Edge::is_moved));
  const size_t rank = moved == inputs.end() ? 0 : step.require_rank(*moved);
  ValueIds parts;
  for (const Edge input : inputs) {
    parts.push_back(rank > 0 ? step.moved_value(input, rank) : input.id);
  }
  return {{step.draft().concat(parts, rank > 0 ? moved_axis(axis, rank) : axis), rank > 0}};
}

Edges pack(Step& step) {
  const auto axis = step.get<int64_t>("axis", 0);
  ValueIds parts;
  for (const Edge input : step.edges(0, step.input_count())) {
    parts.push_back(step.draft().unsqueeze(step.plain_value(input), {axis}));
  }
  return {step.draft().concat(parts, axis)};
}

/// ONNX's padding cannot repeat the border as SYMMETRIC does, so each axis is gathered.
ValueId pad_symmetrically(Draft& draft, ValueId x, const std::vector<int64_t>& pairs) {
  for (size_t axis = 0; 2 * axis + 1 < pairs.size(); ++axis) {
    const int64_t before = element_count(Shape{pairs[2 * axis]});
    const int64_t after = element_count(Shape{pairs[2 * axis + 1]});
    const auto along = static_cast<int64_t>(axis);
    const auto mirrored = [&](int64_t first, int64_t count) {
      const ValueId positions = draft.apply("Range", {draft.constant(Tensor::scalar(first)),
                                                      draft.constant(Tensor::scalar(first - count)),
                                                      draft.constant(Tensor::scalar<int64_t>(-1))});
      return draft.apply("Gather", {x, positions}, {{"axis", along}});
    };
    ValueIds parts = {x};
    if (before > 0) {
      parts.insert(parts.begin(), mirrored(before - 1, before));
    }
    if (after > 0) {
      parts.push_back(mirrored(-1, after));
    }
    x = draft.concat(parts, along);
  }
  return x;
}

Edges pad(Step& step) {
  Draft& draft = step.draft();
  const Edge x = step.edge(0);
  ValueId pairs = step.indices(1);
  const int64_t rank = draft[pairs].size(0);
  if (rank > 0 && rank <= int64_t{kMaxRank}) {
    draft.demand(x.id, Shape(rank, kOpen));
  }
  if (x.is_moved) {
    pairs = draft.pick(pairs, moved_order(step.require_rank(x)));
  }
  const bool mirrors = step.type() == "MirrorPad";
  if (mirrors && step.choice<bool>("mode", {{"REFLECT", false}, {"SYMMETRIC", true}})) {
    step.require_constant(1, "paddings");
    return {{pad_symmetrically(draft, x.id, draft[pairs].constant.to_int64s()), x.is_moved}};
  }
  ValueIds inputs = {
      x.id, draft.apply("Reshape", {draft.transpose(pairs, {1, 0}), draft.integers({-1})})};
  if (step.type() == "PadV2") {
    inputs.push_back(step.plain(2));
  }
  const Attributes mode = {{"mode", std::string(mirrors ? "reflect" : "constant")}};
  return {{draft.apply("Pad", inputs, mode), x.is_moved}};
}

Edges tile(Step& step) {
  Draft& draft = step.draft();
  const Edge x = step.edge(0);
  const ValueId counts =
      x.is_moved ? draft.pick(step.indices(1), moved_order(step.require_rank(x))) : step.indices(1);
  return {{draft.apply("Tile", {x.id, counts}), x.is_moved}};
}

Edges one_hot(Step& step) {
  // ONNX's OneHot wraps a negative index, where TensorFlow's gives a row that is all off.
  Draft& draft = step.draft();
  const auto axis = step.get<int64_t>("axis", -1);
  const ValueId depth = step.indices(1);
  ValueId classes = draft.apply("Range", {draft.scalar(0, depth), depth, draft.scalar(1, depth)});
  if (axis != -1) {
    const size_t rank = step.require_rank(step.edge(0)) + 1;
    std::vector<int64_t> trailing(rank - 1 - resolve_axis(axis, rank));
    std::iota(trailing.begin(), trailing.end(), 1);
    classes = draft.unsqueeze(classes, trailing);
  }
  const ValueId is_on = draft.apply("Equal", {draft.unsqueeze(step.indices(0), {axis}), classes});
  return {draft.apply("Where", {is_on, step.plain(2), step.plain(3)})};
}

Edges band_part(Step& step) {
  Draft& draft = step.draft();
  step.ignore("Tindex");
  ValueId x = step.plain(0);
  for (const bool is_lower : {true, false}) {
    const int64_t width = step.require_constant(is_lower ? 1 : 2, "widths").to_int64();
    if (width >= 0) {
      x = draft.apply("Trilu", {x, draft.constant(Tensor::scalar(is_lower ? -width : width))},
                      {{"upper", int64_t{is_lower ? 1 : 0}}});
    }
  }
  return {x};
}

Edges true_positions(Step& step) {
  Draft& draft = step.draft();
  const ValueId columns = draft.apply("NonZero", {step.plain(0)});
  const std::optional<size_t> rank = step.rank_of(step.edge(0));
  draft.demand(columns, {rank ? static_cast<int64_t>(*rank) : kOpen, kOpen});
  return {draft.transpose(columns, {1, 0})};
}

}  // namespace

void add_array_rules(Rules& rules) {
  rules["BroadcastTo"] = [](Step& step) {
    return Edges{step.draft().apply("Expand", {step.plain(0), step.indices(1)})};
  };
  rules["Fill"] = [](Step& step) {
    return Edges{step.draft().apply("Expand", {step.plain(1), step.indices(0)})};
  };
  rules["Range"] = [](Step& step) {
    return Edges{step.draft().apply("Range", {step.plain(0), step.plain(1), step.plain(2)})};
  };
  rules["Concat"] = rules["ConcatV2"] = concat;
  rules["ExpandDims"] = expand_dims;
  rules["MatrixBandPart"] = band_part;
  rules["MirrorPad"] = rules["Pad"] = rules["PadV2"] = pad;
  rules["OneHot"] = one_hot;
  rules["Pack"] = pack;
  rules["Rank"] = rules["Size"] = size;
  rules["Reshape"] = reshape;
  rules["Shape"] = rules["ShapeN"] = shapes;
  rules["Squeeze"] = squeeze;
  rules["Tile"] = tile;
  rules["Transpose"] = transpose;
  rules["Where"] = true_positions;
}

}  // namespace plumb::tensorflow
