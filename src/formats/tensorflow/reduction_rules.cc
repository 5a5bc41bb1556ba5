// Reductions, rankings and matrix products.

#include <set>

#include "formats/draft/formulas.h"
#include "formats/tensorflow/step.h"
#include "support/error.h"

namespace plumb::tensorflow {
namespace {

/// An axis may be named twice, even once from each end.
std::vector<int64_t> distinct_axes(Step& step) {
  const std::optional<size_t> rank = step.rank_of(step.edge(0));
  std::vector<int64_t> axes;
  std::set<int64_t> seen;
  for (const int64_t axis : step.require_constant(1, "axes").to_int64s()) {
    if (seen.insert(axis < 0 ? axis + static_cast<int64_t>(rank.value_or(0)) : axis).second) {
      axes.push_back(axis);
    }
  }
  return axes;
}

/// ONNX's mean is for floats. That of integers is rounded towards 0.
ValueId integer_mean(Draft& draft, const AxesOf& x, bool keeps_axes) {
  const ValueId sizes = draft.pick(draft.apply("Shape", {x.id}), x.axes);
  const ValueId count = draft.reduce("ReduceProd", sizes, {0}, /*keeps_axes=*/false);
  const ValueId sum = draft.reduce("ReduceSum", draft.cast(x.id, DType::Int64), x.axes, keeps_axes);
  return draft.cast(draft.apply("Div", {sum, count}), draft.type_of(x.id));
}

Rule reduction(std::string_view type) {
  return [type](Step& step) -> Edges {
    Draft& draft = step.draft();
    const std::vector<int64_t> axes = distinct_axes(step);
    const bool keeps_axes = step.flag("keep_dims");
    if (axes.empty()) {
      return {step.edge(0)};
    }
    const AxesOf x =
        keeps_axes ? along_axes(step, step.edge(0), axes) : without_axes(step, step.edge(0), axes);
    if (step.type() == "Mean" && is_integer(draft.type_of(x.id))) {
      return {{integer_mean(draft, x, keeps_axes), x.is_result_moved}};
    }
    if (step.type() != "All" && step.type() != "Any") {
      return {{draft.reduce(type, x.id, x.axes, keeps_axes), x.is_result_moved}};
    }
    const ValueId count = draft.reduce(type, draft.cast(x.id, DType::Int32), x.axes, keeps_axes);
    const ValueId result = draft.apply("Greater", {count, draft.scalar(0, count)});
    return {{result, x.is_result_moved}};
  };
}

Edges arg_extreme(Step& step) {
  const AxesOf x = without_axes(step, step.edge(0), {step.require_constant(1, "axes").to_int64()});
  const ValueId positions =
      step.draft().apply(step.type(), {x.id}, {{"axis", x.axes[0]}, {"keepdims", int64_t{0}}});
  return {{step.draft().cast(positions, step.element_type("output_type", DType::Int64)),
           x.is_result_moved}};
}

Edges cumulative_sum(Step& step) {
  return {step.draft().apply("CumSum", {step.plain(0), step.plain(1)},
                             {{"exclusive", step.get<int64_t>("exclusive", 0)},
                              {"reverse", step.get<int64_t>("reverse", 0)}})};
}

Edges softmax(Step& step) {
  // Runtimes are quickest along the last axis, which is also where the result is mostly wanted.
  return {step.draft().apply(step.type(), {step.plain(0)}, {{"axis", int64_t{-1}}})};
}

Edges top_k(Step& step) {
  Draft& draft = step.draft();
  step.ignore("sorted");  // A sorted result is right either way.
  step.ignore("Tk");
  const ValueId count = draft.apply("Reshape", {step.indices(1), draft.integers({1})});
  const ValueIds results = draft.apply("TopK", {step.plain(0), count}, {}, 2);
  return {results[0], draft.cast(results[1], step.element_type("index_type", DType::Int32))};
}

Edges non_max_suppression(Step& step) {
  Draft& draft = step.draft();
  if (step.flag("pad_to_max_output_size")) {
    fail(ErrorKind::Unsupported, "{} with pad_to_max_output_size is not supported", step.type());
  }
  const auto single = [&](ValueId x, DType dtype) {
    return draft.apply("Reshape", {draft.cast(x, dtype), draft.integers({1})});
  };
  ValueIds inputs = {draft.unsqueeze(draft.cast(step.plain(0), DType::Float32), {0}),
                     draft.unsqueeze(draft.cast(step.plain(1), DType::Float32), {0, 1}),
                     single(step.plain(2), DType::Int64)};
  if (step.type() == "NonMaxSuppression") {
    inputs.push_back(
        draft.constant(Tensor::vector<float>({step.get<float>("iou_threshold", 0.5F)})));
  } else {
    inputs.push_back(single(step.plain(3), DType::Float32));
  }
  if (step.type() == "NonMaxSuppressionV3" || step.type() == "NonMaxSuppressionV4") {
    inputs.push_back(single(step.plain(4), DType::Float32));
  }
  // Each row is an image, a class and a box.
  const ValueId rows = draft.apply("NonMaxSuppression", inputs);
  draft.demand(rows, {kOpen, 3});
  const ValueId boxes = draft.apply("Gather", {rows, draft.constant(Tensor::scalar<int64_t>(2))},
                                    {{"axis", int64_t{1}}});
  Edges results = {draft.cast(boxes, DType::Int32)};
  if (step.type() == "NonMaxSuppressionV4") {
    results.emplace_back(draft.cast(draft.apply("Size", {boxes}), DType::Int32));
  }
  return results;
}

ValueId product(Step& step, bool transposes_a, bool transposes_b) {
  const ValueId a = transposes_a ? transposed_matrices(step.draft(), step.plain(0)) : step.plain(0);
  const ValueId b = transposes_b ? transposed_matrices(step.draft(), step.plain(1)) : step.plain(1);
  return step.draft().apply("MatMul", {a, b});
}

Edges matrix_product(Step& step) {
  Draft& draft = step.draft();
  const bool transposes_a = step.flag("transpose_a");
  const bool transposes_b = step.flag("transpose_b");
  const ValueId b = step.plain(1);
  draft.demand(step.plain(0), {kOpen, transposes_a ? kOpen : draft[b].size(transposes_b ? 1 : 0)});
  if (is_integer(draft[b].dtype)) {
    return {product(step, transposes_a, transposes_b)};
  }
  return {draft.apply(
      "Gemm", {step.plain(0), b},
      {{"transA", int64_t{transposes_a ? 1 : 0}}, {"transB", int64_t{transposes_b ? 1 : 0}}})};
}

Edges batched_product(Step& step) {
  step.ignore("Ta");
  step.ignore("Tb");
  const DType dtype = step.element_type("Tout", DType::Undefined);
  if (dtype != DType::Undefined && dtype != step.draft()[step.plain(0)].dtype) {
    fail(ErrorKind::Unsupported, "a {} that changes the element type is not supported",
         step.type());
  }
  return {product(step, step.flag("adj_x"), step.flag("adj_y"))};
}

Edges einsum(Step& step) {
  ValueIds inputs;
  for (const Edge input : step.edges(0, step.input_count())) {
    inputs.push_back(step.plain_value(input));
  }
  return {
      step.draft().apply("Einsum", inputs, {{"equation", step.require<std::string>("equation")}})};
}

}  // namespace

void add_reduction_rules(Rules& rules) {
  rules["All"] = rules["Min"] = reduction("ReduceMin");
  rules["Any"] = rules["Max"] = reduction("ReduceMax");
  rules["Mean"] = reduction("ReduceMean");
  rules["Prod"] = reduction("ReduceProd");
  rules["Sum"] = reduction("ReduceSum");
  rules["ArgMax"] = rules["ArgMin"] = arg_extreme;
  rules["BatchMatMul"] = rules["BatchMatMulV2"] = rules["BatchMatMulV3"] = batched_product;
  rules["Cumsum"] = cumulative_sum;
  rules["Einsum"] = einsum;
  rules["LogSoftmax"] = rules["Softmax"] = softmax;
  rules["MatMul"] = matrix_product;
  rules["NonMaxSuppression"] = rules["NonMaxSuppressionV2"] = non_max_suppression;
  rules["NonMaxSuppressionV3"] = rules["NonMaxSuppressionV4"] = non_max_suppression;
  rules["TopKV2"] = top_k;
}

}  // namespace plumb::tensorflow
