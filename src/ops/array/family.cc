#include "ops/families.h"

namespace plumb {

void add_array_ops(OpList& /*list*/) {}

}  // namespace plumb
