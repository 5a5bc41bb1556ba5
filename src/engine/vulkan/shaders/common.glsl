// What every shader has: its parameters, and its place in the dispatch. A shader defines
// `Arguments` before it includes this. launch.h describes the same layout to the host.

layout(local_size_x_id = 0) in;

const uint kThreads = gl_WorkGroupSize.x;
const uint kOperands = 16;

// A tensor as a matrix. A row's index is taken apart into `sizes`, innermost first, and what is
// left of it takes the outer stride. All are in elements.
struct Operand {
  int offset;
  int column_stride;
  int outer_stride;
  uint last_column;
  uvec4 sizes[2];
  ivec4 strides[2];
};

layout(binding = 0, std140) uniform Parameters {
  Operand operands[kOperands];
  vec4 numbers[64];
  Arguments arguments;
};

// One dimension of a dispatch may be as short as 65,535, so it is folded into two, and may end in
// workgroups that have nothing to do.
uint workgroup_index() {
  return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
}

uint thread_index() {
  return workgroup_index() * kThreads + gl_LocalInvocationID.x;
}

uint divide_up(uint value, uint divisor) {
  return (value + divisor - 1) / divisor;
}

// Which of the four columns from `column` on lie before `end`.
bvec4 lanes_before(uint column, uint end) {
  return lessThan(column + uvec4(0, 1, 2, 3), uvec4(end));
}

#include "math.glsl"
#include "operands.glsl"
#include "formula.glsl"
