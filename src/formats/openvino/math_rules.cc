// Elementwise operations, reductions and products.

#include "formats/openvino/layer.h"
#include "ops/nn/layer_rules.h"
#include "support/error.h"

namespace plumb::openvino {
namespace {

using Formula = std::function<ValueId(Layer& layer, Draft& draft, const ValueIds& x)>;
using Renamings = std::initializer_list<std::pair<std::string_view, std::string_view>>;

Rule elementwise(size_t count, const Formula& formula) {
  return [count, formula](Layer& layer) {
    if (layer.word("auto_broadcast", "numpy") == "pdpd") {
      layer.refuse("auto_broadcast");
    }
    return ValueIds{formula(layer, layer.draft(), layer.inputs(count))};
  };
}

Rule renamed(size_t count, std::string_view type) {
  return elementwise(count, [type](Layer& /*layer*/, Draft& draft, const ValueIds& x) {
    return draft.apply(type, x);
  });
}

Rule like_tensorflow(size_t count, std::string_view type) {
  return elementwise(count, [type](Layer& layer, Draft& /*draft*/, const ValueIds& x) {
    return layer.as_tensorflow(std::string(type), x).front();
  });
}

/// PyTorch's logic on masks is converted to the bitwise operations.
Rule on_booleans(size_t count, std::string_view type) {
  return elementwise(count, [type](Layer& layer, Draft& draft, const ValueIds& x) {
    if (is_integer(draft.type_of(x[0]))) {
      fail(ErrorKind::Unsupported, "{} is supported for booleans only", layer.type());
    }
    return draft.apply(type, x);
  });
}

float single(const Layer& layer, size_t input, std::string_view what) {
  return static_cast<float>(layer.constant(input, what).to_double());
}

ValueId divide(Layer& layer, Draft& draft, const ValueIds& x) {
  const bool floors = is_integer(draft.type_of(x[0])) && layer.flag("m_pythondiv", true);
  return floors ? layer.as_tensorflow("FloorDiv", x).front() : draft.apply("Div", x);
}

/// A list of slopes belongs to the channels, and not to the last axis.
ValueId prelu(Layer& layer, Draft& draft, const ValueIds& x) {
  const Facts& slope = draft[x[1]];
  if (slope.constant.size() == 1 && slope.constant.rank() <= layer.rank(0)) {
    return draft.apply("LeakyRelu", {x[0]}, {{"alpha", single(layer, 1, "slopes")}});
  }
  const int64_t channels = draft[x[0]].size(1);
  const bool is_by_channel =
      layer.rank(1) == 1 && layer.rank(0) > 2 && (channels == kOpen || channels == slope.size(0));
  return draft.apply(
      "PRelu",
      {x[0], is_by_channel ? draft.unsqueeze(x[1], nn::counting(1, layer.rank(0) - 1)) : x[1]});
}

ValueId swish(Layer& layer, Draft& draft, const ValueIds& x) {
  const ValueId gate = layer.has(1) ? draft.apply("Mul", {x[0], layer.input(1)}) : x[0];
  return draft.apply("Mul", {x[0], draft.apply("Sigmoid", {gate})});
}

ValueId rounded(Layer& layer, Draft& draft, const ValueIds& x) {
  if (is_integer(draft.type_of(x[0]))) {
    return x[0];
  }
  if (layer.type() != "Round") {
    return draft.apply(layer.type() == "Floor" ? "Floor" : "Ceil", x);
  }
  if (layer.word("mode", "half_to_even") == "half_to_even") {
    return draft.apply("Round", x);
  }
  const ValueId size =
      draft.apply("Floor", {with_scalar(draft, "Add", draft.apply("Abs", x), 0.5)});
  return draft.apply("Mul", {draft.apply("Sign", x), size});
}

Rule reduction(std::string_view type) {
  return [type](Layer& layer) {
    const Shape axes = layer.constant(1, "axes").to_int64s();
    return ValueIds{
        axes.empty() ? layer.input(0)
                     : layer.draft().reduce(type, layer.input(0), axes, layer.flag("keep_dims"))};
  };
}

Rule logical_reduction(const std::string& type) {
  return [type](Layer& layer) {
    return layer.as_tensorflow(type, layer.inputs(2),
                               {{"keep_dims", int64_t{layer.flag("keep_dims") ? 1 : 0}}});
  };
}

ValueIds matrix_product(Layer& layer) {
  const auto operand = [&](size_t input, const char* transposes) {
    return layer.flag(transposes) && layer.rank(input) > 1
               ? transposed_matrices(layer.draft(), layer.input(input))
               : layer.input(input);
  };
  return {layer.draft().apply("MatMul", {operand(0, "transpose_a"), operand(1, "transpose_b")})};
}

ValueIds top_k(Layer& layer) {
  Draft& draft = layer.draft();
  const int64_t axis = layer.integer("axis");
  const auto ranked = [&](ValueId x, bool is_falling) {
    return draft.apply("TopK", {x, draft.reshape(layer.indices(1), {1})},
                       {{"axis", axis}, {"largest", int64_t{is_falling ? 1 : 0}}}, 2);
  };
  ValueIds results = ranked(layer.input(0), layer.word("mode") == "max");
  if (layer.word("sort") == "index") {
    const ValueId places = ranked(results[1], /*is_falling=*/false)[0];
    results = {draft.apply("GatherElements", {layer.input(0), places}, {{"axis", axis}}), places};
  }
  return {results[0], draft.cast(results[1], layer.element_type("index_element_type", "i32"))};
}

void add_activation_rules(Rules& rules) {
  rules["PReLU"] = rules["PRelu"] = elementwise(2, prelu);
  rules["Swish"] = elementwise(1, swish);
  rules["Clamp"] = elementwise(1, [](Layer& layer, Draft& draft, const ValueIds& x) {
    return draft.clip(x[0], layer.real("min"), layer.real("max"));
  });
  rules["Elu"] = elementwise(1, [](Layer& layer, Draft& draft, const ValueIds& x) {
    return draft.apply("Elu", x, {{"alpha", static_cast<float>(layer.real("alpha"))}});
  });
  rules["Gelu"] = elementwise(1, [](Layer& layer, Draft& draft, const ValueIds& x) {
    return gelu(draft, x[0], layer.word("approximation_mode", "erf") == "tanh");
  });
  rules["HardSigmoid"] = elementwise(1, [](Layer& layer, Draft& draft, const ValueIds& x) {
    return draft.apply(
        "HardSigmoid", x,
        {{"alpha", single(layer, 1, "factors")}, {"beta", single(layer, 2, "factors")}});
  });
  rules["HSigmoid"] = elementwise(1, [](Layer& /*layer*/, Draft& draft, const ValueIds& x) {
    return draft.apply("HardSigmoid", x, {{"alpha", 1.0F / 6}, {"beta", 0.5F}});
  });
  rules["Mish"] = elementwise(1, [](Layer& /*layer*/, Draft& draft, const ValueIds& x) {
    return draft.apply("Mul", {x[0], draft.apply("Tanh", {draft.apply("Softplus", x)})});
  });
  rules["Selu"] = elementwise(1, [](Layer& layer, Draft& draft, const ValueIds& x) {
    return draft.apply(
        "Selu", x,
        {{"alpha", single(layer, 1, "factors")}, {"gamma", single(layer, 2, "factors")}});
  });
  rules["SoftMax"] = rules["Softmax"] = rules["LogSoftmax"] = [](Layer& layer) {
    return ValueIds{layer.draft().apply(layer.type() == "LogSoftmax" ? "LogSoftmax" : "Softmax",
                                        {layer.input(0)}, {{"axis", layer.integer("axis", 1)}})};
  };
}

void add_elementwise_rules(Rules& rules) {
  for (const std::string_view type :
       {"Abs",  "Acos", "Acosh", "Asin",     "Asinh", "Atan", "Atanh", "Cos",
        "Cosh", "Erf",  "Exp",   "Identity", "IsNaN", "Log",  "Relu",  "Sigmoid",
        "Sign", "Sin",  "Sinh",  "Sqrt",     "Tan",   "Tanh"}) {
    rules[type] = renamed(1, type);
  }
  for (const auto& [own, type] : Renamings{{"HSwish", "HardSwish"},
                                           {"LogicalNot", "Not"},
                                           {"Negative", "Neg"},
                                           {"ReLU", "Relu"},
                                           {"SoftPlus", "Softplus"},
                                           {"SoftSign", "Softsign"}}) {
    rules[own] = renamed(1, type);
  }
  for (const auto& [own, type] : Renamings{{"Add", "Add"},
                                           {"Equal", "Equal"},
                                           {"Greater", "Greater"},
                                           {"GreaterEqual", "GreaterOrEqual"},
                                           {"Less", "Less"},
                                           {"LessEqual", "LessOrEqual"},
                                           {"LogicalAnd", "And"},
                                           {"LogicalOr", "Or"},
                                           {"LogicalXor", "Xor"},
                                           {"Maximum", "Max"},
                                           {"Minimum", "Min"},
                                           {"Multiply", "Mul"},
                                           {"Power", "Pow"},
                                           {"Subtract", "Sub"}}) {
    rules[own] = renamed(2, type);
  }
  for (const std::string_view type : {"FloorMod", "Mod", "NotEqual", "SquaredDifference"}) {
    rules[type] = like_tensorflow(2, type);
  }
  rules["BitwiseAnd"] = on_booleans(2, "And");
  rules["BitwiseNot"] = on_booleans(1, "Not");
  rules["BitwiseOr"] = on_booleans(2, "Or");
  rules["BitwiseXor"] = on_booleans(2, "Xor");
  rules["Divide"] = elementwise(2, divide);
  rules["IsFinite"] = like_tensorflow(1, "IsFinite");
  rules["Ceiling"] = rules["Floor"] = rules["Round"] = elementwise(1, rounded);
  rules["Select"] = like_tensorflow(3, "SelectV2");
  rules["Convert"] = elementwise(1, [](Layer& layer, Draft& draft, const ValueIds& x) {
    return draft.cast(x[0], layer.element_type("destination_type"));
  });
  rules["ConvertLike"] = elementwise(2, [](Layer& /*layer*/, Draft& draft, const ValueIds& x) {
    return draft.cast(x[0], draft.type_of(x[1]));
  });
  rules["IsInf"] = elementwise(1, [](Layer& layer, Draft& draft, const ValueIds& x) {
    return draft.apply("IsInf", x,
                       {{"detect_negative", int64_t{layer.flag("detect_negative", true) ? 1 : 0}},
                        {"detect_positive", int64_t{layer.flag("detect_positive", true) ? 1 : 0}}});
  });
}

}  // namespace

void add_math_rules(Rules& rules) {
  add_activation_rules(rules);
  add_elementwise_rules(rules);
  for (const std::string_view type : {"ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean",
                                      "ReduceMin", "ReduceProd", "ReduceSum"}) {
    rules[type] = reduction(type);
  }
  rules["ReduceLogicalAnd"] = logical_reduction("All");
  rules["ReduceLogicalOr"] = logical_reduction("Any");
  rules["MatMul"] = matrix_product;
  rules["TopK"] = top_k;
  rules["CumSum"] = [](Layer& layer) {
    Draft& draft = layer.draft();
    const ValueId axis = layer.has(1) ? layer.input(1) : draft.constant(Tensor::scalar<int64_t>(0));
    return ValueIds{draft.apply("CumSum", {layer.input(0), axis},
                                {{"exclusive", int64_t{layer.flag("exclusive") ? 1 : 0}},
                                 {"reverse", int64_t{layer.flag("reverse") ? 1 : 0}}})};
  };
  rules["Einsum"] = [](Layer& layer) {
    const std::string equation = layer.def().xml.child("data").attribute("equation").value();
    return ValueIds{layer.draft().apply("Einsum", layer.inputs(layer.def().inputs.size()),
                                        {{"equation", equation}})};
  };
}

}  // namespace plumb::openvino
