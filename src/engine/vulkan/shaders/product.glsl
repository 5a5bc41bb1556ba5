// What the products share. Each multiplies a stack of matrices, and both sides have their depth as
// columns. For a convolution the matrices are its groups, a row of the left side is a window, and
// the depth is its taps with their channels. It is read in quads, each within one tap.

#include "window.glsl"

struct Arguments {
  Window window;
  uint matrices;
  uint rows;
  uint columns;
  uint channels;
  uint depth_quads;
  uint slices;       // Of the depth. Each writes its own sums, after the rows of those before it.
  uint slice_quads;
  uint block;        // The depth that shares a scale, if the right side is quantized.
};

#include "common.glsl"

layout(constant_id = 1) const bool kHasWindow = false;
layout(constant_id = 2) const bool kSideBySide = false;  // The matrices share their rows.
layout(constant_id = 3) const bool kIsRagged = false;    // A tap ends in part of a quad.
layout(constant_id = 4) const uint kWeightBits = 0;      // 4 or 8, for blocks of weights.

const uint kLeft = 1, kRight = 2;
const uint kScales = 3, kBlockZeros = 4;    // of blocks of weights
const uint kLeftZero = 3, kRightZeros = 4;  // of integers

// One quad of the depth.
struct Depth {
  ivec3 tap;
  uint channel;
  uint right_column;
};

Depth depth_at(uint quad) {
  if (!kHasWindow) {
    return Depth(ivec3(0), 4 * quad, 4 * quad);
  }
  const uint tap_quads = divide_up(arguments.channels, 4);
  const uint tap = quad / tap_quads;
  const uint channel = 4 * (quad - tap * tap_quads);
  return Depth(coordinates(tap, arguments.window.kernel).xyz * arguments.window.dilation.xyz,
               channel, tap * arguments.channels + channel);
}

// A row of the left side: where its window starts or, without one, in w where the row does. Rows
// beyond the matrix repeat its last, and are never stored.
ivec4 left_row(uint matrix, uint row) {
  row = min(row, arguments.rows - 1) + (kSideBySide ? 0 : matrix * arguments.rows);
  return kHasWindow ? window_start(arguments.window, row) : ivec4(row_start(kLeft, row));
}

// False for padding.
bool find_left(ivec4 row, Depth depth, out int start) {
  if (!kHasWindow) {
    start = row.w;
    return true;
  }
  const ivec3 at = row.xyz + depth.tap;
  start = row_start(kLeft, pixel_at(arguments.window, at, row.w));
  return is_inside(arguments.window, at);
}

uint left_column(uint matrix, Depth depth) {
  return depth.channel + (kSideBySide ? matrix * arguments.channels : 0);
}

uint right_row(uint matrix, uint column) {
  return matrix * arguments.columns + min(column, arguments.columns - 1);
}

#ifdef INTEGERS

// Four signed bytes. Unsigned levels and their zero points are lowered by 128.
#define Quad uint
#define Sums ivec4

uint sign_flip(const uint operand) {
  return TYPE(form_of(operand)) == kUInt8 ? 0x80u : 0u;
}

ivec4 signed_zero_points(const uint operand, const uint levels, uint column) {
  return ivec4(load(operand, 0, column)) - int(sign_flip(levels));
}

Quad quad_of(const uint operand, int start, uint column, Depth depth, Quad padding) {
  const uvec4 bytes = load_bits(operand, start, column) ^ sign_flip(operand);
  const bvec4 are_real = lanes_before(depth.channel, arguments.channels);
  return joined_bytes(kIsRagged ? mix(uvec4(padding), bytes, are_real) : bytes);
}

Quad left_padding() {
  return joined_bytes(uvec4(signed_zero_points(kLeftZero, kLeft, 0)));
}

Quad right_quad(uint row, Depth depth) {
  return quad_of(kRight, row_start(kRight, row), depth.right_column, depth, 0u);
}

#ifdef DOT_PRODUCTS
// OpSDot on packed bytes, which older compilers know by no name.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6019, 6018],
                  id = 4450)
int packed_dot(uint a, uint b, spirv_literal int format);

int dot_of(Quad a, Quad b) {
  return packed_dot(a, b, 0);
}
#else
int dot_of(Quad a, Quad b) {
  const ivec4 shifts = ivec4(24, 16, 8, 0);
  const ivec4 products = ((ivec4(a) << shifts) >> 24) * ((ivec4(b) << shifts) >> 24);
  return products.x + products.y + products.z + products.w;
}
#endif

#else

#define Quad vec4
#define Sums vec4

Quad quad_of(const uint operand, int start, uint column, Depth depth, Quad padding) {
  const vec4 values = load_from(operand, start, column);
  return kIsRagged ? mix(padding, values, lanes_before(depth.channel, arguments.channels)) : values;
}

Quad left_padding() {
  return vec4(0);
}

// The operand's columns are bytes, and its rows are whole words.
vec4 dequantized(uint row, uint column) {
  const uint bit = column * kWeightBits;
  const uint word = words[kRight - 1].at[uint(row_start(kRight, row)) / 4 + bit / 32] >> (bit % 32);
  const uvec4 shifted = uvec4(word) >> (uvec4(0, 1, 2, 3) * kWeightBits);
  const uvec4 levels = shifted & ((1u << kWeightBits) - 1);
  const uint blocks = divide_up(arguments.channels, arguments.block);
  const uint block = row * blocks + column / arguments.block;
  return (vec4(levels) - load(kBlockZeros, block, 0)) * load(kScales, block, 0);
}

Quad right_quad(uint row, Depth depth) {
  if (kWeightBits != 0) {
    return dequantized(row, depth.right_column);
  }
  return quad_of(kRight, row_start(kRight, row), depth.right_column, depth, vec4(0));
}

#endif

Quad left_quad(uint matrix, ivec4 row, Depth depth, Quad padding) {
  int start;
  if (!find_left(row, depth, start)) {
    return padding;
  }
  return quad_of(kLeft, start, left_column(matrix, depth), depth, padding);
}

// Applies the formula to four sums, and stores those that lie within the matrix.
void finish(uint slice, uint matrix, uint row, uint column, vec4 sums) {
  if (row >= arguments.rows || column >= arguments.columns) {
    return;
  }
  const uint first_column = kSideBySide ? matrix * arguments.columns : 0;
  row += arguments.rows * (kSideBySide ? slice : slice * arguments.matrices + matrix);
  column += first_column;
  store(row, column, first_column + arguments.columns, formula_0(sums, row, column));
}
