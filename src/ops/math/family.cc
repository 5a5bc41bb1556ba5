#include "ops/families.h"

namespace plumb {

void add_math_ops(OpList& /*list*/) {}

}  // namespace plumb
