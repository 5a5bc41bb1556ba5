#include "graph/op.h"

namespace plumb {

Op::Op(OpSpec spec) : spec_(std::move(spec)) {}

Op::~Op() = default;

std::vector<DType> Op::output_types(InputTypes inputs) const {
  std::vector<DType> types(output_count(), inputs[0]);
  return types;
}

UnsupportedOp::UnsupportedOp(OpSpec spec, std::string reason)
    : Op(std::move(spec)), reason_(std::move(reason)) {}

std::vector<DType> UnsupportedOp::output_types(InputTypes /*inputs*/) const {
  std::vector<DType> types(output_count(), DType::Undefined);
  return types;
}

}  // namespace plumb
