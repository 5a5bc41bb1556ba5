#version 450
#extension GL_GOOGLE_include_directive : require
#include "extensions.glsl"
#include "window.glsl"

// Depthwise convolutions and pools. A thread takes four channels of one pixel, and its neighbours
// take the next four, so that their loads coalesce.

struct Arguments {
  Window window;
  uint pixels;
  uint channels;
};

#include "common.glsl"

const uint kWeighted = 0, kSum = 1, kMax = 2;
layout(constant_id = 1) const uint kKind = kWeighted;
layout(constant_id = 2) const bool kHalfSums = false;
// Integers less their zero points are exact in float32, and the host sees that their sums are.
layout(constant_id = 3) const bool kHasZeroPoints = false;

const uint kImage = 1, kWeights = 2, kImageZero = 3, kWeightZeros = 4;

vec4 with_tap(vec4 total, vec4 x, uint tap, uint channel, vec4 weight_zeros) {
  if (kKind == kMax) {
    return larger(total, x);
  }
  total += kKind == kWeighted ? x * (load(kWeights, tap, channel) - weight_zeros) : x;
  return kHalfSums ? round_to_half(total) : total;
}

void main() {
  const uint quads = divide_up(arguments.channels, 4);
  const uint pixel = thread_index() / quads;
  const uint channel = 4 * (thread_index() - pixel * quads);
  if (pixel >= arguments.pixels) {
    return;
  }
  const Window window = arguments.window;
  const ivec4 start = window_start(window, pixel);
  const vec4 zero = kHasZeroPoints ? load(kImageZero, 0, 0) : vec4(0);
  const vec4 weight_zeros = kHasZeroPoints ? load(kWeightZeros, 0, channel) : vec4(0);
  const vec4 nothing = vec4(kKind == kMax ? -kInfinity : 0);

  vec4 total = nothing;
  uint tap = 0;
  for (int z = 0; z < window.kernel.z; ++z) {
    for (int y = 0; y < window.kernel.y; ++y) {
      for (int x = 0; x < window.kernel.x; ++x, ++tap) {
        const ivec3 at = start.xyz + ivec3(x, y, z) * window.dilation.xyz;
        vec4 value = nothing;
        if (is_inside(window, at)) {
          value = load(kImage, pixel_at(window, at, start.w), channel) - zero;
        }
        total = with_tap(total, value, tap, channel, weight_zeros);
      }
    }
  }
  store(pixel, channel, arguments.channels, formula_0(total, pixel, channel));
}
