#version 450
#extension GL_GOOGLE_include_directive : require
#include "extensions.glsl"

// Reduces runs of rows to one, as a global pool does with the pixels of an image. Neighbouring
// threads take neighbouring columns, and a workgroup is a few such lines deep.

struct Arguments {
  uint rows;  // Of the result.
  uint columns;
  uint run;   // The rows that become one.
};

#include "common.glsl"
#include "team.glsl"

layout(constant_id = 1) const uint kFold = kSum;
layout(constant_id = 2) const uint kLines = 1;  // A power of two.

const uint kAcross = kThreads / kLines;
const uint kInput = 1;

shared vec4 totals[kThreads];

void main() {
  const uint thread = gl_LocalInvocationID.x;
  const uint line = thread / kAcross;
  const uint quads = divide_up(arguments.columns, 4);
  const uint index = workgroup_index() * kAcross + thread % kAcross;
  const uint row = index / quads;
  const uint column = 4 * (index - row * quads);

  vec4 total = start_of(kFold);
  for (uint i = line; row < arguments.rows && i < arguments.run; i += kLines) {
    total = folded(kFold, total, term_of(kFold, load(kInput, row * arguments.run + i, column)));
  }
  [[unroll]] for (uint lines = kLines / 2; lines > 0; lines /= 2) {
    if (line >= lines && line < 2 * lines) {
      totals[thread] = total;
    }
    barrier();
    if (line < lines) {
      total = folded(kFold, total, totals[thread + lines * kAcross]);
    }
  }
  if (line == 0 && row < arguments.rows) {
    store(row, column, arguments.columns, formula_0(total, row, column));
  }
}
