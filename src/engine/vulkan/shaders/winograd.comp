#version 450
#extension GL_GOOGLE_include_directive : require
#include "extensions.glsl"
#include "window.glsl"

// The two transforms of Winograd's F(2x2, 3x3), between which 16 matrix products are taken. A
// thread takes four channels of one tile. Each point has a matrix, with a row for each tile.

struct Arguments {
  Window window;
  uint tiles;
  uint columns;   // Of the result.
  uint channels;  // Of the image.
};

#include "common.glsl"

layout(constant_id = 1) const bool kIsInverse = false;

const uint kImage = 1, kPoints = 2, kWeights = 3;

// `at` is a place in the result, and `tap` one in its window.
vec4 load_image(ivec4 at, ivec2 tap, uint channel) {
  const ivec3 from = ivec3(at.xy + tap - arguments.window.padding.xy, 0);
  if (!is_inside(arguments.window, from)) {
    return vec4(0);
  }
  return load(kImage, pixel_at(arguments.window, from, at.w), channel);
}

// The columns of the matrices are the values along one axis.
mat4 to_points(mat4 d) {
  return mat4(d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]);
}

mat2x4 from_points(mat4 m) {
  return mat2x4(m[0] + m[1] + m[2], m[1] - m[2] - m[3]);
}

void transform(uint tile, ivec4 corner, uint channel) {
  mat4 lines[4];
  [[unroll]] for (int y = 0; y < 4; ++y) {
    [[unroll]] for (int x = 0; x < 4; ++x) {
      lines[y][x] = load_image(corner, ivec2(x, y), channel);
    }
    lines[y] = to_points(lines[y]);
  }
  [[unroll]] for (uint x = 0; x < 4; ++x) {
    const mat4 points = to_points(mat4(lines[0][x], lines[1][x], lines[2][x], lines[3][x]));
    [[unroll]] for (uint y = 0; y < 4; ++y) {
      store((4 * y + x) * arguments.tiles + tile, channel, arguments.columns, points[y]);
    }
  }
}

vec4 convolved_directly(ivec4 at, uint filters) {
  vec4 total = vec4(0);
  for (uint i = 0; i < 9 * divide_up(arguments.channels, 4); ++i) {
    const uint tap = i % 9;
    const uint channel = 4 * (i / 9);
    const vec4 x = load_image(at, ivec2(tap % 3, tap / 3), channel);
    [[unroll]] for (uint lane = 0; lane < 4; ++lane) {
      if (channel + lane < arguments.channels) {
        total += x[lane] * load(kWeights, tap * arguments.channels + channel + lane, filters);
      }
    }
  }
  return total;
}

// In tiles of this size, a result is made of nothing outside its own window. But differences of
// infinities are NaN, so a result that is not finite is computed again.
void transform_back(uint tile, ivec4 corner, uint filters) {
  mat2x4 lines[4];
  [[unroll]] for (uint y = 0; y < 4; ++y) {
    mat4 points;
    [[unroll]] for (uint x = 0; x < 4; ++x) {
      points[x] = load(kPoints, (4 * y + x) * arguments.tiles + tile, filters);
    }
    lines[y] = from_points(points);
  }
  const mat2x4 left = from_points(mat4(lines[0][0], lines[1][0], lines[2][0], lines[3][0]));
  const mat2x4 right = from_points(mat4(lines[0][1], lines[1][1], lines[2][1], lines[3][1]));
  const ivec2 size = arguments.window.output_size.xy;
  for (int i = 0; i < 4; ++i) {
    const ivec4 at = corner + ivec4(i % 2, i / 2, 0, 0);
    vec4 sum = i == 0 ? left[0] : i == 1 ? right[0] : i == 2 ? left[1] : right[1];
    if (all(lessThan(at.xy, size))) {
      if (!all(is_finite(sum))) {
        sum = convolved_directly(at, filters);
      }
      const uint pixel = (at.w * size.y + at.y) * size.x + at.x;
      store(pixel, filters, arguments.columns, formula_0(sum, pixel, filters));
    }
  }
}

void main() {
  const uint quads = divide_up(arguments.columns, 4);
  const uint tile = thread_index() / quads;
  const uint column = 4 * (thread_index() - tile * quads);
  if (tile >= arguments.tiles) {
    return;
  }
  const ivec4 counts = (arguments.window.output_size + 1) / 2;
  const ivec4 corner = coordinates(tile, counts) * ivec4(2, 2, 1, 1);
  if (kIsInverse) {
    transform_back(tile, corner, column);
  } else {
    transform(tile, corner, column);
  }
}
