#version 450
#extension GL_GOOGLE_include_directive : require
#include "extensions.glsl"

// A formula on its own. Copies, lookups and changes of type are formulas too.

struct Arguments {
  uint rows;
  uint columns;
};

#include "common.glsl"

void main() {
  const uint quads = divide_up(arguments.columns, 4);
  const uint row = thread_index() / quads;
  const uint column = 4 * (thread_index() - row * quads);
  if (row < arguments.rows) {
    store(row, column, arguments.columns, formula_0(vec4(0), row, column));
  }
}
