// Operators that work element by element, in whichever layout their inputs have.

#include <cmath>

#include "formats/tensorflow/step.h"
#include "support/error.h"

namespace plumb::tensorflow {
namespace {

using Formula = std::function<ValueId(Step& step, Draft& draft, const ValueIds& x)>;

/// `count` is the number of inputs, or 0 for all that the node has.
Rule pointwise(size_t count, const Formula& formula) {
  return [count, formula](Step& step) {
    const Aligned inputs = align(step, step.edges(0, count == 0 ? step.input_count() : count));
    return Edges{{formula(step, step.draft(), inputs.ids), inputs.is_moved}};
  };
}

Rule renamed(size_t count, std::string_view type) {
  return pointwise(count, [type](Step& /*step*/, Draft& draft, const ValueIds& x) {
    return draft.apply(type, x);
  });
}

/// `outer` of the result of `inner`.
Rule composed(size_t count, std::string_view outer, std::string_view inner) {
  return pointwise(count, [outer, inner](Step& /*step*/, Draft& draft, const ValueIds& x) {
    return draft.apply(outer, {draft.apply(inner, x)});
  });
}

ValueId relu6(Step& /*step*/, Draft& draft, const ValueIds& x) {
  return draft.clip(x[0], 0, 6);
}

ValueId leaky_relu(Step& step, Draft& draft, const ValueIds& x) {
  return draft.apply("LeakyRelu", x, {{"alpha", step.get<float>("alpha", 0.2F)}});
}

ValueId square(Step& /*step*/, Draft& draft, const ValueIds& x) {
  const ValueId base = x.size() == 1 ? x[0] : draft.apply("Sub", x);
  return draft.apply("Mul", {base, base});
}

/// Adding 1 rounds a small x, so the logarithm is corrected by how much of it survived.
ValueId log1p(Step& /*step*/, Draft& draft, const ValueIds& x) {
  const ValueId one = draft.scalar(1, x[0]);
  const ValueId sum = draft.apply("Add", {x[0], one});
  const ValueId kept = draft.apply("Sub", {sum, one});
  const ValueId logarithm = draft.apply("Log", {sum});
  const ValueId corrected = draft.apply("Mul", {logarithm, draft.apply("Div", {x[0], kept})});
  const ValueId rounded = draft.apply("Where", {draft.apply("Equal", {sum, one}), x[0], corrected});
  return draft.apply("Where", {draft.apply("Equal", {kept, x[0]}), logarithm, rounded});
}

/// exp(x) - 1 = tanh(x / 2) * (exp(x) + 1), which does not cancel near zero.
ValueId expm1(Step& /*step*/, Draft& draft, const ValueIds& x) {
  const ValueId half = draft.apply("Mul", {x[0], draft.scalar(0.5, x[0])});
  const ValueId sum = draft.apply("Add", {draft.apply("Exp", x), draft.scalar(1, x[0])});
  return draft.apply("Mul", {draft.apply("Tanh", {half}), sum});
}

ValueId erfc(Step& /*step*/, Draft& draft, const ValueIds& x) {
  return draft.apply("Sub", {draft.scalar(1, x[0]), draft.apply("Erf", x)});
}

ValueId is_finite(Step& /*step*/, Draft& draft, const ValueIds& x) {
  return draft.apply("Less", {draft.apply("Abs", x), draft.scalar(HUGE_VAL, x[0])});
}

ValueId cast(Step& step, Draft& draft, const ValueIds& x) {
  const DType dtype = dtype_from_code(step.require<int64_t>("DstT"));
  if (step.flag("Truncate") && is_float(dtype)) {
    fail(ErrorKind::Unsupported, "a Cast that truncates floats is not supported");
  }
  return draft.cast(x[0], dtype);
}

Rule filled_like(double value) {
  return pointwise(1, [value](Step& /*step*/, Draft& draft, const ValueIds& x) {
    const ValueId y = draft.apply("Expand", {draft.scalar(value, x[0]), draft.apply("Shape", x)});
    if (const std::optional<Shape>& shape = draft[x[0]].shape) {
      draft.demand(y, *shape);
    }
    return y;
  });
}

ValueId truncated_remainder(Step& /*step*/, Draft& draft, const ValueIds& x) {
  return draft.apply("Mod", x, {{"fmod", int64_t{1}}});
}

ValueId floored_remainder(Step& step, Draft& draft, const ValueIds& x) {
  if (is_integer(draft[x[0]].dtype)) {
    return draft.apply("Mod", x);
  }
  // ONNX has only the truncated remainder of floats, which differs if its sign is not the
  // divisor's.
  const ValueId remainder = truncated_remainder(step, draft, x);
  const ValueId signs = draft.apply("Mul", {remainder, draft.apply("Sign", {x[1]})});
  return draft.apply("Where", {draft.apply("Less", {signs, draft.scalar(0, x[0])}),
                               draft.apply("Add", {remainder, x[1]}), remainder});
}

ValueId floored_quotient(Step& /*step*/, Draft& draft, const ValueIds& x) {
  if (is_integer(draft[x[0]].dtype)) {
    return draft.apply("Div", {draft.apply("Sub", {x[0], draft.apply("Mod", x)}), x[1]});
  }
  return draft.apply("Floor", {draft.apply("Div", x)});
}

ValueId quotient_or_zero(Step& /*step*/, Draft& draft, const ValueIds& x) {
  const ValueId zero = draft.scalar(0, x[0]);
  return draft.apply("Where", {draft.apply("Equal", {x[1], zero}), zero, draft.apply("Div", x)});
}

ValueId equal(Step& step, Draft& draft, const ValueIds& x) {
  step.ignore("incompatible_shape_error");  // plumb always reports one.
  const ValueId result = draft.apply("Equal", x);
  return step.type() == "Equal" ? result : draft.apply("Not", {result});
}

ValueId sum_of_all(Step& /*step*/, Draft& draft, const ValueIds& x) {
  ValueId sum = x[0];
  for (size_t i = 1; i < x.size(); ++i) {
    sum = draft.apply("Add", {sum, x[i]});
  }
  return sum;
}

ValueId clip(Step& /*step*/, Draft& draft, const ValueIds& x) {
  if (draft[x[1]].shape == Shape() && draft[x[2]].shape == Shape()) {
    return draft.apply("Clip", x);
  }
  return draft.apply("Max", {draft.apply("Min", {x[0], x[2]}), x[1]});
}

/// ONNX Runtime has no Where for booleans.
Edges choose(Step& step, const Edges& inputs) {
  Draft& draft = step.draft();
  const auto [x, is_moved] = align(step, inputs);
  if (draft.type_of(x[1]) != DType::Bool) {
    return {{draft.apply("Where", x), is_moved}};
  }
  const ValueId chosen = draft.apply("And", {x[0], x[1]});
  const ValueId other = draft.apply("And", {draft.apply("Not", {x[0]}), x[2]});
  return {{draft.apply("Or", {chosen, other}), is_moved}};
}

/// Unlike SelectV2's, a condition of one axis chooses along the first axis.
Edges select(Step& step) {
  Edges inputs = step.edges(0, 3);
  if (step.require_rank(inputs[0]) == 1) {
    std::vector<int64_t> trailing;
    for (size_t axis = 1; axis < step.require_rank(inputs[1]); ++axis) {
      trailing.push_back(static_cast<int64_t>(axis));
    }
    inputs[0] = step.draft().unsqueeze(inputs[0].id, trailing);
  }
  return choose(step, inputs);
}

/// real = (integer - lowest) * step + first
struct Levels {
  double lowest;
  double step;
  double first;
};

Levels dequantized_levels(Step& step, DType dtype, float low, float high) {
  const double count = std::ldexp(1.0, static_cast<int>(8 * size_of(dtype)));
  const bool is_signed = dtype == DType::Int8 || dtype == DType::Int16 || dtype == DType::Int32;
  const double lowest = is_signed ? -count / 2 : 0;
  const double width = (double{high} - low) / (count - 1);
  const double narrowing = step.flag("narrow_range") ? 1 : 0;
  enum class Mode { MinCombined, MinFirst, Scaled };
  switch (step.choice<Mode>("mode", {{"MIN_COMBINED", Mode::MinCombined},
                                     {"MIN_FIRST", Mode::MinFirst},
                                     {"SCALED", Mode::Scaled}})) {
    case Mode::MinCombined:
      return {lowest, width, low};
    case Mode::MinFirst: {
      const auto unit = static_cast<float>(width);
      return {lowest, width, unit == 0 ? low : std::round(low / unit) * unit};
    }
    case Mode::Scaled:
      break;
  }
  const double upward = high / (lowest + count - 1);
  return {0, is_signed ? std::max(low / (lowest + narrowing), upward) : upward, 0};
}

Edges dequantize(Step& step) {
  Draft& draft = step.draft();
  const Edge x = step.edge(0);
  const DType stored = draft[x.id].dtype;
  if (!is_integer(stored) || step.get<int64_t>("axis", -1) != -1) {
    fail(ErrorKind::Unsupported, "Dequantize is supported for integers that share one range");
  }
  const auto low = static_cast<float>(step.require_constant(1, "bounds").to_double());
  const auto high = static_cast<float>(step.require_constant(2, "bounds").to_double());
  const Levels levels = dequantized_levels(step, stored, low, high);
  ValueId y = draft.cast(x.id, DType::Float32);
  if (levels.lowest != 0) {
    y = draft.apply("Sub", {y, draft.scalar(levels.lowest, y)});
  }
  y = draft.apply("Add", {draft.apply("Mul", {y, draft.scalar(levels.step, y)}),
                          draft.scalar(levels.first, y)});
  return {{draft.cast(y, step.element_type("dtype", DType::Float32)), x.is_moved}};
}

/// Rounds to the levels of quantization-aware training, whose range is nudged to contain zero.
Edges fake_quantize(Step& step) {
  const bool has_inputs = step.type().ends_with("Vars");
  const auto bound = [&](size_t input, std::string_view attribute, float fallback) {
    return has_inputs ? static_cast<float>(step.require_constant(input, "bounds").to_double())
                      : step.get<float>(attribute, fallback);
  };
  const float low = bound(1, "min", -6);
  const float high = bound(2, "max", 6);
  const auto bits = step.get<int64_t>("num_bits", 8);
  if (bits < 2 || bits > 16 || !(low < high)) {
    fail(ErrorKind::Unsupported,
         "fake quantization needs 2 to 16 bits, and a range that is not empty");
  }
  const float first = step.flag("narrow_range") ? 1 : 0;
  const auto last = static_cast<float>((int64_t{1} << bits) - 1);
  const float width = (high - low) / (last - first);
  const float zero = std::round(std::clamp(first - low / width, first, last));

  Draft& draft = step.draft();
  const Edge x = step.edge(0);
  const auto with = [&](std::string_view type, ValueId y, float operand) {
    return draft.apply(type, {y, draft.scalar(operand, y)});
  };
  const float least = (first - zero) * width;
  ValueId y = draft.apply(
      "Clip", {x.id, draft.scalar(least, x.id), draft.scalar((last - zero) * width, x.id)});
  y = with("Add", with("Mul", with("Sub", y, least), 1 / width), 0.5F);
  return {{with("Add", with("Mul", draft.apply("Floor", {y}), width), least), x.is_moved}};
}

}  // namespace

void add_math_rules(Rules& rules) {
  for (const std::string_view type :
       {"Abs",  "Acos",       "Acosh",    "Asin",  "Asinh", "Atan",    "Atanh", "Ceil",
        "Cos",  "Cosh",       "Elu",      "Erf",   "Exp",   "Floor",   "IsInf", "Log",
        "Neg",  "Reciprocal", "Relu",     "Round", "Selu",  "Sigmoid", "Sign",  "Sin",
        "Sinh", "Softplus",   "Softsign", "Sqrt",  "Tan",   "Tanh"}) {
    rules[type] = renamed(1, type);
  }
  for (const std::string_view type : {"Add", "Div", "Greater", "Less", "Mul", "Pow", "Sub"}) {
    rules[type] = renamed(2, type);
  }
  rules["Inv"] = renamed(1, "Reciprocal");
  rules["IsNan"] = renamed(1, "IsNaN");
  rules["LogicalNot"] = renamed(1, "Not");
  rules["Rint"] = renamed(1, "Round");
  rules["AddV2"] = renamed(2, "Add");
  rules["GreaterEqual"] = renamed(2, "GreaterOrEqual");
  rules["LessEqual"] = renamed(2, "LessOrEqual");
  rules["LogicalAnd"] = renamed(2, "And");
  rules["LogicalOr"] = renamed(2, "Or");
  rules["Maximum"] = renamed(2, "Max");
  rules["Minimum"] = renamed(2, "Min");
  rules["RealDiv"] = renamed(2, "Div");
  rules["SelectV2"] = [](Step& step) { return choose(step, step.edges(0, 3)); };

  rules["AddN"] = pointwise(0, sum_of_all);
  rules["Cast"] = pointwise(1, cast);
  rules["ClipByValue"] = pointwise(3, clip);
  rules["Dequantize"] = dequantize;
  rules["DivNoNan"] = pointwise(2, quotient_or_zero);
  rules["Equal"] = rules["NotEqual"] = pointwise(2, equal);
  rules["Erfc"] = pointwise(1, erfc);
  rules["Expm1"] = pointwise(1, expm1);
  rules["FakeQuantWithMinMaxArgs"] = rules["FakeQuantWithMinMaxVars"] = fake_quantize;
  rules["FloorDiv"] = pointwise(2, floored_quotient);
  rules["FloorMod"] = pointwise(2, floored_remainder);
  rules["IsFinite"] = pointwise(1, is_finite);
  rules["LeakyRelu"] = pointwise(1, leaky_relu);
  rules["Log1p"] = pointwise(1, log1p);
  rules["Mod"] = rules["TruncateMod"] = pointwise(2, truncated_remainder);
  rules["OnesLike"] = filled_like(1);
  rules["Relu6"] = pointwise(1, relu6);
  rules["Rsqrt"] = composed(1, "Reciprocal", "Sqrt");
  rules["Select"] = select;
  rules["Square"] = pointwise(1, square);
  rules["SquaredDifference"] = pointwise(2, square);
  rules["ZerosLike"] = filled_like(0);
}

}  // namespace plumb::tensorflow
