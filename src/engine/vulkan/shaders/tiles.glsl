// A workgroup computes one tile of a product. It walks the depth a few quads at a time: its threads
// fetch the next quads of both sides into registers while they multiply those in shared memory.
// The including shader defines kTileRows and kTileColumns, and the functions declared below.

layout(constant_id = 5) const uint kStepQuads = 4;

// Neighbouring threads fetch neighbouring quads of one row.
const uint kRowsAtOnce = kThreads / kStepQuads;
const uint kLeftFetches = (kTileRows + kRowsAtOnce - 1) / kRowsAtOnce;
const uint kRightFetches = (kTileColumns + kRowsAtOnce - 1) / kRowsAtOnce;

uint column_in_slot(uint slot);
void share_left(uint row, uint quad, Quad values);
void share_right(uint slot, uint quad, Quad values);
void multiply_shared();

struct Tile {
  uint slice;
  uint matrix;
  uint row;
  uint column;
  uint first_quad;
  uint end_quad;
};

Tile tile_of_workgroup() {
  const uint across = divide_up(arguments.columns, kTileColumns);
  const uint down = divide_up(arguments.rows, kTileRows);
  const ivec4 at = coordinates(workgroup_index(), ivec4(across, down, arguments.matrices, 0));
  const uint first_quad = at.w * arguments.slice_quads;
  return Tile(at.w, at.z, at.y * kTileRows, at.x * kTileColumns, first_quad,
              min(first_quad + arguments.slice_quads, arguments.depth_quads));
}

ivec4 left_rows[kLeftFetches];
Quad left_fetched[kLeftFetches];
Quad right_fetched[kRightFetches];

uint fetched_row(uint fetch) {
  return gl_LocalInvocationID.x / kStepQuads + fetch * kRowsAtOnce;
}

void fetch(const Tile tile, uint first_quad, Quad padding) {
  const uint quad = first_quad + gl_LocalInvocationID.x % kStepQuads;
  const Depth depth = depth_at(quad);
  [[unroll]] for (uint i = 0; i < kLeftFetches; ++i) {
    left_fetched[i] = padding;
    if (quad < tile.end_quad && fetched_row(i) < kTileRows) {
      left_fetched[i] = left_quad(tile.matrix, left_rows[i], depth, padding);
    }
  }
  [[unroll]] for (uint i = 0; i < kRightFetches; ++i) {
    right_fetched[i] = Quad(0);
    if (quad < tile.end_quad && fetched_row(i) < kTileColumns) {
      const uint column = tile.column + column_in_slot(fetched_row(i));
      right_fetched[i] = right_quad(right_row(tile.matrix, column), depth);
    }
  }
}

#ifdef INTEGERS

// The sum of (a - a_zero) * (b - b_zero) is that of a * b, less what the zero points make of the
// sums of each side. The threads that fetch a row or a column add it up on the way.
shared int left_sums[kTileRows];
shared int right_sums[kTileColumns];
int left_parts[kLeftFetches];
int right_parts[kRightFetches];

void start_side_sums() {
  for (uint i = gl_LocalInvocationID.x; i < kTileRows; i += kThreads) {
    left_sums[i] = 0;
  }
  for (uint i = gl_LocalInvocationID.x; i < kTileColumns; i += kThreads) {
    right_sums[i] = 0;
  }
  [[unroll]] for (uint i = 0; i < kLeftFetches; ++i) {
    left_parts[i] = 0;
  }
  [[unroll]] for (uint i = 0; i < kRightFetches; ++i) {
    right_parts[i] = 0;
  }
}

void add_to_side_sums() {
  [[unroll]] for (uint i = 0; i < kLeftFetches; ++i) {
    left_parts[i] += dot_of(left_fetched[i], 0x01010101u);
  }
  [[unroll]] for (uint i = 0; i < kRightFetches; ++i) {
    right_parts[i] += dot_of(right_fetched[i], 0x01010101u);
  }
}

void finish_side_sums() {
  [[unroll]] for (uint i = 0; i < kLeftFetches; ++i) {
    if (fetched_row(i) < kTileRows) {
      atomicAdd(left_sums[fetched_row(i)], left_parts[i]);
    }
  }
  [[unroll]] for (uint i = 0; i < kRightFetches; ++i) {
    if (fetched_row(i) < kTileColumns) {
      atomicAdd(right_sums[column_in_slot(fetched_row(i))], right_parts[i]);
    }
  }
  barrier();
}

// Padding holds the left zero point, so it counts as depth. What wraps on the way comes back.
vec4 centred(const Tile tile, uint row, uint column, ivec4 sums) {
  const int depth = int(4 * kStepQuads * divide_up(arguments.depth_quads, kStepQuads));
  const int left_zero = signed_zero_points(kLeftZero, kLeft, 0).x;
  const uint channel = min(tile.column + column, (arguments.columns - 1) & ~3u) +
                       (kSideBySide ? tile.matrix * arguments.columns : 0);
  const ivec4 of_columns = ivec4(right_sums[column], right_sums[column + 1], right_sums[column + 2],
                                 right_sums[column + 3]);
  const ivec4 right_zeros = signed_zero_points(kRightZeros, kRight, channel);
  return vec4(sums - left_zero * of_columns - right_zeros * (left_sums[row] - depth * left_zero));
}

#else

void start_side_sums() {}
void add_to_side_sums() {}
void finish_side_sums() {}

vec4 centred(const Tile tile, uint row, uint column, vec4 sums) {
  return sums;
}

#endif

void share_fetched() {
  const uint quad = gl_LocalInvocationID.x % kStepQuads;
  [[unroll]] for (uint i = 0; i < kLeftFetches; ++i) {
    if (kTileRows % kRowsAtOnce == 0 || fetched_row(i) < kTileRows) {
      share_left(fetched_row(i), quad, left_fetched[i]);
    }
  }
  [[unroll]] for (uint i = 0; i < kRightFetches; ++i) {
    if (kTileColumns % kRowsAtOnce == 0 || fetched_row(i) < kTileColumns) {
      share_right(fetched_row(i), quad, right_fetched[i]);
    }
  }
}

void multiply_tile(const Tile tile) {
  const Quad padding = left_padding();
  [[unroll]] for (uint i = 0; i < kLeftFetches; ++i) {
    left_rows[i] = left_row(tile.matrix, tile.row + fetched_row(i));
  }
  start_side_sums();
  fetch(tile, tile.first_quad, padding);
  for (uint quad = tile.first_quad; quad < tile.end_quad; quad += kStepQuads) {
    add_to_side_sums();
    share_fetched();
    barrier();
    fetch(tile, quad + kStepQuads, padding);
    multiply_shared();
    barrier();
  }
  finish_side_sums();
}

// `row` and `column` are within the tile.
void finish_in_tile(const Tile tile, uint row, uint column, Sums sums) {
  finish(tile.slice, tile.matrix, tile.row + row, tile.column + column,
         centred(tile, row, column, sums));
}
