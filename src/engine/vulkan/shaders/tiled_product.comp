#version 450
#extension GL_GOOGLE_include_directive : require
#include "extensions.glsl"
#include "product.glsl"

// A product in which each thread keeps a small tile of sums in registers. Its rows and its quads of
// columns are interleaved with those of the other threads, so that neighbours read neighbouring
// words of shared memory, or the same one.

layout(constant_id = 6) const uint kThreadsAcross = 8;
layout(constant_id = 7) const uint kThreadRows = 4;
layout(constant_id = 8) const uint kThreadQuads = 1;
layout(constant_id = 9) const bool kHalfSums = false;
layout(constant_id = 10) const bool kSharesHalves = false;

const uint kThreadsDown = kThreads / kThreadsAcross;
const uint kTileRows = kThreadsDown * kThreadRows;
const uint kTileQuads = kThreadsAcross * kThreadQuads;
const uint kTileColumns = 4 * kTileQuads;

#include "tiles.glsl"

// The padding spreads the quads of one row over the banks.
const uint kLeftPitch = kTileRows + 2;
const uint kRightPitch = kTileColumns + 2;
const uint kRightStart = kStepQuads * kLeftPitch;
const uint kSharedQuads = kRightStart + kStepQuads * kRightPitch;

#ifdef INTEGERS
shared Quad tiles[kSharedQuads];

void share(uint at, Quad values) {
  tiles[at] = values;
}

Quad shared_quad(uint at) {
  return tiles[at];
}
#else
// Reading shared memory bounds the speed, so halves stay packed there.
shared vec4 tiles[kSharesHalves ? 1 : kSharedQuads];
shared uvec2 half_tiles[kSharesHalves ? kSharedQuads : 1];

void share(uint at, Quad values) {
  if (kSharesHalves) {
    half_tiles[at] = packed_halves(values);
  } else {
    tiles[at] = values;
  }
}

Quad shared_quad(uint at) {
  return kSharesHalves ? unpacked_halves(half_tiles[at]) : tiles[at];
}
#endif

Sums sums[kThreadRows * kThreadQuads];

// The first columns of all quads come first, then their second columns.
uint column_in_slot(uint slot) {
  return 4 * (slot % kTileQuads) + slot / kTileQuads;
}

void share_left(uint row, uint quad, Quad values) {
  share(quad * kLeftPitch + row, values);
}

void share_right(uint slot, uint quad, Quad values) {
  share(kRightStart + quad * kRightPitch + slot, values);
}

uint row_of_thread(uint i) {
  return gl_LocalInvocationID.x / kThreadsAcross + i * kThreadsDown;
}

uint quad_of_thread(uint j) {
  return gl_LocalInvocationID.x % kThreadsAcross + j * kThreadsAcross;
}

// Four columns take four terms each, in the order of the depth.
Sums with_terms(Sums total, Quad a, Quad b0, Quad b1, Quad b2, Quad b3) {
#ifdef INTEGERS
  return total + ivec4(dot_of(a, b0), dot_of(a, b1), dot_of(a, b2), dot_of(a, b3));
#else
  [[unroll]] for (uint k = 0; k < 4; ++k) {
    total = fma(vec4(a[k]), vec4(b0[k], b1[k], b2[k], b3[k]), total);
    total = kHalfSums ? round_to_half(total) : total;
  }
  return total;
#endif
}

void multiply_shared() {
  for (uint quad = 0; quad < kStepQuads; ++quad) {
    Quad right[kThreadQuads * 4];
    [[unroll]] for (uint j = 0; j < kThreadQuads * 4; ++j) {
      const uint slot = (j % 4) * kTileQuads + quad_of_thread(j / 4);
      right[j] = shared_quad(kRightStart + quad * kRightPitch + slot);
    }
    [[unroll]] for (uint i = 0; i < kThreadRows; ++i) {
      const Quad left = shared_quad(quad * kLeftPitch + row_of_thread(i));
      [[unroll]] for (uint j = 0; j < kThreadQuads; ++j) {
        const uint at = i * kThreadQuads + j;
        sums[at] = with_terms(sums[at], left, right[4 * j], right[4 * j + 1], right[4 * j + 2],
                              right[4 * j + 3]);
      }
    }
  }
}

void main() {
  const Tile tile = tile_of_workgroup();
  if (tile.slice >= arguments.slices) {
    return;
  }
  [[unroll]] for (uint i = 0; i < sums.length(); ++i) {
    sums[i] = Sums(0);
  }
  multiply_tile(tile);

  // A formula can be long, so there is one copy of it, in a loop. That reads a copy of the sums,
  // since an index which the compiler cannot know would take them out of their registers.
  Sums finished[kThreadRows * kThreadQuads];
  [[unroll]] for (uint i = 0; i < sums.length(); ++i) {
    finished[i] = sums[i];
  }
  [[dont_unroll]] for (uint i = 0; i < sums.length(); ++i) {
    finish_in_tile(tile, row_of_thread(i / kThreadQuads), 4 * quad_of_thread(i % kThreadQuads),
                   finished[i]);
  }
}
