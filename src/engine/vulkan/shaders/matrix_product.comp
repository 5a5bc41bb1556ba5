#version 450
#extension GL_GOOGLE_include_directive : require
#include "extensions.glsl"
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#include "product.glsl"

// A product on cooperative matrices, which are a GPU's tensor cores: halves into float32, or bytes
// into int32. Four subgroups, two by two, each keep a few of them.

layout(constant_id = 6) const uint kMatrixRows = 16;
layout(constant_id = 7) const uint kMatrixColumns = 16;
layout(constant_id = 8) const uint kMatrixDepth = 16;
layout(constant_id = 9) const uint kMatricesDown = 2;
layout(constant_id = 10) const uint kMatricesAcross = 2;

const uint kTileRows = 2 * kMatricesDown * kMatrixRows;
const uint kTileColumns = 2 * kMatricesAcross * kMatrixColumns;

#include "tiles.glsl"

#ifdef INTEGERS
#define Factor int8_t
#define Sum int
#define Packed uint
#define packed(quad) (quad)
const uint kPitch = kStepQuads + 4;
#else
#define Factor float16_t
#define Sum float
#define Packed uvec2
#define packed(quad) packed_halves(quad)
const uint kPitch = kStepQuads + 2;
#endif

#define Left coopmat<Factor, gl_ScopeSubgroup, kMatrixRows, kMatrixDepth, gl_MatrixUseA>
#define Right coopmat<Factor, gl_ScopeSubgroup, kMatrixDepth, kMatrixColumns, gl_MatrixUseB>
#define Total coopmat<Sum, gl_ScopeSubgroup, kMatrixRows, kMatrixColumns, gl_MatrixUseAccumulator>

// Rows are 16 bytes longer than they need be, which keeps them aligned and spreads them over the
// banks.
shared Packed left_tile[kTileRows * kPitch];
shared Packed right_tile[kTileColumns * kPitch];

// Vulkan does not say which thread holds which sum, so the sums leave through shared memory.
const uint kMatrixQuads = kMatrixColumns / 4;
const uint kStagedQuads = kMatrixRows * kMatrixQuads * kMatricesDown * kMatricesAcross;
shared Sums staged[4 * kStagedQuads];

Total totals[kMatricesDown * kMatricesAcross];

uint column_in_slot(uint slot) {
  return slot;
}

void share_left(uint row, uint quad, Quad values) {
  left_tile[row * kPitch + quad] = packed(values);
}

void share_right(uint slot, uint quad, Quad values) {
  right_tile[slot * kPitch + quad] = packed(values);
}

uint first_row(uint i) {
  return (gl_SubgroupID / 2 * kMatricesDown + i) * kMatrixRows;
}

uint first_column(uint j) {
  return (gl_SubgroupID % 2 * kMatricesAcross + j) * kMatrixColumns;
}

void multiply_shared() {
  [[unroll]] for (uint quad = 0; quad < kStepQuads; quad += kMatrixDepth / 4) {
    Right right[kMatricesAcross];
    [[unroll]] for (uint j = 0; j < kMatricesAcross; ++j) {
      coopMatLoad(right[j], right_tile, first_column(j) * kPitch + quad, kPitch,
                  gl_CooperativeMatrixLayoutColumnMajor);
    }
    [[unroll]] for (uint i = 0; i < kMatricesDown; ++i) {
      Left left;
      coopMatLoad(left, left_tile, first_row(i) * kPitch + quad, kPitch,
                  gl_CooperativeMatrixLayoutRowMajor);
      [[unroll]] for (uint j = 0; j < kMatricesAcross; ++j) {
        const uint at = i * kMatricesAcross + j;
        totals[at] = coopMatMulAdd(left, right[j], totals[at]);
      }
    }
  }
}

void main() {
  const Tile tile = tile_of_workgroup();
  if (tile.slice >= arguments.slices) {
    return;
  }
  [[unroll]] for (uint i = 0; i < totals.length(); ++i) {
    totals[i] = Total(Sum(0));
  }
  multiply_tile(tile);

  const uint pitch = kTileColumns / 4;
  [[unroll]] for (uint i = 0; i < totals.length(); ++i) {
    const uint at = first_row(i / kMatricesAcross) * pitch + first_column(i % kMatricesAcross) / 4;
    coopMatStore(totals[i], staged, at, pitch, gl_CooperativeMatrixLayoutRowMajor);
  }
  barrier();
  for (uint i = gl_LocalInvocationID.x; i < staged.length(); i += kThreads) {
    finish_in_tile(tile, i / pitch, 4 * (i % pitch), staged[i]);
  }
}
