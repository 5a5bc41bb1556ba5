#version 450
#extension GL_GOOGLE_include_directive : require
#include "extensions.glsl"

// Resizes one axis, by a table of taps. That axis is the innermost of the rows.

struct Arguments {
  uint rows;  // Of the result.
  uint columns;
  uint input_length;
  uint output_length;
  uint taps;
};

#include "common.glsl"

const uint kInput = 1, kIndices = 2, kWeights = 3;

void main() {
  const uint quads = divide_up(arguments.columns, 4);
  const uint row = thread_index() / quads;
  const uint column = 4 * (thread_index() - row * quads);
  if (row >= arguments.rows) {
    return;
  }
  const uint outer = row / arguments.output_length;
  const uint first_tap = (row - outer * arguments.output_length) * arguments.taps;
  vec4 total = vec4(-0.0);
  for (uint tap = first_tap; tap < first_tap + arguments.taps; ++tap) {
    const uint index = load_bits(kIndices, row_start(kIndices, tap), 0).x;
    total += load(kWeights, tap, 0) * load(kInput, outer * arguments.input_length + index, column);
  }
  store(row, column, arguments.columns, formula_0(total, row, column));
}
