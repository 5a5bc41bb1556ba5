#include "ops/families.h"

namespace plumb {

void add_nn_ops(OpList& /*list*/) {}

}  // namespace plumb
