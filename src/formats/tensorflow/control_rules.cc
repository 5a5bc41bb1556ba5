// Constants, and the operators that only pass tensors on.

#include "formats/tensorflow/step.h"
#include "support/error.h"

namespace plumb::tensorflow {
namespace {

[[noreturn]] void fail_for_control_flow() {
  fail(ErrorKind::Unsupported, "{}", kNoControlFlow);
}

Edges pass_on(Step& step) {
  for (const std::string_view name : {"message", "dtype", "shape"}) {
    step.ignore(name);
  }
  return step.edges(0, step.type() == "IdentityN" ? step.input_count() : 1);
}

Edges constant(Step& step) {
  step.ignore("dtype");
  return {step.draft().constant(step.require<Tensor>("value"))};
}

Edges switch_branch(Step& step) {
  if (!step.constant(1)) {
    fail_for_control_flow();
  }
  Edges branches(2);
  branches[step.constant(1).to_double() != 0 ? 1 : 0] = step.edge(0);
  return branches;
}

Edges merge(Step& step) {
  const Edges inputs = step.edges(0, step.input_count());
  const auto is_live = [](Edge input) { return input.id != kNone; };
  if (std::count_if(inputs.begin(), inputs.end(), is_live) != 1) {
    fail_for_control_flow();
  }
  const auto live = std::find_if(inputs.begin(), inputs.end(), is_live);
  return {*live,
          step.draft().constant(Tensor::scalar(static_cast<int32_t>(live - inputs.begin())))};
}

}  // namespace

void add_control_rules(Rules& rules) {
  rules["Const"] = constant;
  rules["Merge"] = rules["RefMerge"] = merge;
  rules["Switch"] = rules["RefSwitch"] = switch_branch;
  for (const std::string_view type :
       {"CheckNumerics", "EnsureShape", "Identity", "IdentityN", "PreventGradient",
        "ReadVariableOp", "Snapshot", "StopGradient"}) {
    rules[type] = pass_on;
  }
  for (const std::string_view type : {"Enter", "Exit", "LoopCond"}) {
    rules[type] = [](Step& /*step*/) -> Edges { fail_for_control_flow(); };
  }
}

}  // namespace plumb::tensorflow
