#version 450
#extension GL_GOOGLE_include_directive : require
#include "extensions.glsl"
#include "product.glsl"
#include "team.glsl"

// A product of very few rows, such as a decoder's step, which only waits for its weights. A team
// reads four of their columns from end to end.

void main() {
  const ivec4 sizes = ivec4(arguments.rows, divide_up(arguments.columns, 4), arguments.matrices, 0);
  const ivec4 at = coordinates(team_index(), sizes);
  if (at.w > 0) {
    return;
  }
  const uint matrix = at.z;
  const uint column = 4 * at.y;
  const ivec4 row = left_row(matrix, at.x);
  vec4 sums = vec4(0);
  for (uint quad = place_in_team(); quad < arguments.depth_quads; quad += kTeamSize) {
    const Depth depth = depth_at(quad);
    const vec4 left = left_quad(matrix, row, depth, vec4(0));
    [[unroll]] for (uint j = 0; j < 4; ++j) {
      sums[j] += dot(left, right_quad(right_row(matrix, column + j), depth));
    }
  }
  sums = over_team(kSum, sums);
  if (place_in_team() == 0) {
    finish(0, matrix, at.x, column, sums);
  }
}
