// Reads and writes four neighbouring columns of any operand, as float32. An operand's type and way
// of access are specialization constants, so the driver keeps only the code that it needs.

// Types have ONNX's numbers.
const uint kFloat32 = 1, kUInt8 = 2, kInt8 = 3, kUInt16 = 4, kInt16 = 5, kInt32 = 6, kInt64 = 7;
const uint kFloat16 = 10, kBFloat16 = 16, kFloat8E4M3 = 17, kFloat8E5M2 = 19, kInt4 = 22;

// The four columns are one aligned vector, one element, or lie anywhere.
const uint kVector = 0, kBroadcast = 1, kStrided = 2;

const uint kResult = 0;

#define FORM(i) layout(constant_id = 100 + i) const uint kForm##i = 0;
FORM(0) FORM(1) FORM(2) FORM(3) FORM(4) FORM(5) FORM(6) FORM(7)
FORM(8) FORM(9) FORM(10) FORM(11) FORM(12) FORM(13) FORM(14) FORM(15)

uint form_of(const uint operand) {
  const uvec4 forms = operand < 4    ? uvec4(kForm0, kForm1, kForm2, kForm3)
                      : operand < 8  ? uvec4(kForm4, kForm5, kForm6, kForm7)
                      : operand < 12 ? uvec4(kForm8, kForm9, kForm10, kForm11)
                                     : uvec4(kForm12, kForm13, kForm14, kForm15);
  return forms[operand % 4];
}

#define TYPE(form) ((form) & 0xFFu)
#define BYTES(form) (((form) >> 8) & 0xFFu)
#define ACCESS(form) (((form) >> 16) & 0xFFu)
#define INNER_AXES(form) ((form) >> 24)

layout(binding = 1) writeonly buffer Bytes { uint8_t result_bytes[]; };
layout(binding = 1) writeonly buffer Shorts { uint16_t result_shorts[]; };
layout(binding = 1) writeonly buffer Words { uint result_words[]; };
layout(binding = 1) writeonly buffer Pairs { uvec2 result_pairs[]; };
layout(binding = 1) writeonly buffer Quads { uvec4 result_quads[]; };
layout(binding = 2) readonly buffer InputWords { uint at[]; } words[kOperands - 1];
layout(binding = 2) readonly buffer InputPairs { uvec2 at[]; } pairs[kOperands - 1];
layout(binding = 2) readonly buffer InputQuads { uvec4 at[]; } quads[kOperands - 1];

// Where a row of an operand starts.
int row_start(const uint operand, uint row) {
  int start = operands[operand].offset;
  [[unroll]] for (uint axis = 0; axis < INNER_AXES(form_of(operand)); ++axis) {
    const uint size = operands[operand].sizes[axis / 4][axis % 4];
    const uint outer = row / size;
    start += int(row - outer * size) * operands[operand].strides[axis / 4][axis % 4];
    row = outer;
  }
  return start + int(row) * operands[operand].outer_stride;
}

// Bits that do not fit in 31 only decide a tie, so they are gathered in the last of those.
float int64_to_float(uvec2 bits) {
  const bool is_negative = int(bits.y) < 0;
  const uvec2 size = is_negative ? uvec2(-bits.x, ~bits.y + uint(bits.x == 0)) : bits;
  const int shift = findMSB(size.y) + 1;
  const uint top = shift == 32 ? size.y : (size.x >> shift) | ((size.y << 1) << (31 - shift));
  const uint kept = top | uint(shift > 0 && (size.x << (32 - shift)) != 0);
  const float value = (float(kept >> 16) * 65536.0 + float(kept & 0xFFFFu)) *
                      intBitsToFloat((127 + shift) << 23);
  return is_negative ? -value : value;
}

vec4 from_halves(uvec4 bits) {
  return vec4(unpackHalf2x16(bits.x).x, unpackHalf2x16(bits.y).x, unpackHalf2x16(bits.z).x,
              unpackHalf2x16(bits.w).x);
}

uvec4 to_halves(vec4 x) {
  return uvec4(packHalf2x16(vec2(x.x, 0)), packHalf2x16(vec2(x.y, 0)), packHalf2x16(vec2(x.z, 0)),
               packHalf2x16(vec2(x.w, 0)));
}

uvec2 packed_halves(vec4 x) {
  return uvec2(packHalf2x16(x.xy), packHalf2x16(x.zw));
}

vec4 unpacked_halves(uvec2 pairs) {
  return vec4(unpackHalf2x16(pairs.x), unpackHalf2x16(pairs.y));
}

// With its fields moved to those of a half, an E4M3 is worth 2^-8 of itself.
vec4 from_e4m3(uvec4 bits) {
  const vec4 value = from_halves(((bits & 0x80u) << 8) | ((bits & 0x7Fu) << 7)) * 256;
  return mix(value, vec4(kNaN), equal(bits & 0x7Fu, uvec4(0x7Fu)));
}

uvec4 to_e4m3(vec4 x) {
  const uvec4 bits = to_halves(x / 256);
  return mix(((bits >> 8) & 0x80u) | ((bits >> 7) & 0x7Fu), uvec4(0x7Fu), is_nan(x));
}

vec4 decoded(const uint type, uvec4 bits) {
  switch (type) {
    case kFloat32: case kInt64: return uintBitsToFloat(bits);
    case kFloat16: return from_halves(bits);
    case kBFloat16: return uintBitsToFloat(bits << 16);
    case kFloat8E4M3: return from_e4m3(bits);
    case kFloat8E5M2: return from_halves(bits << 8);
    case kInt4: case kInt8: return vec4(ivec4(bits << 24) >> 24);
    case kInt16: return vec4(ivec4(bits << 16) >> 16);
    case kInt32: return vec4(ivec4(bits));
    default: return vec4(bits);
  }
}

// The type must hold the values exactly.
uvec4 encoded(const uint type, vec4 x) {
  switch (type) {
    case kFloat32: return floatBitsToUint(x);
    case kFloat16: return to_halves(x);
    case kBFloat16: return mix(floatBitsToUint(x) >> 16, uvec4(0x7FC0u), is_nan(x));
    case kFloat8E4M3: return to_e4m3(x);
    case kFloat8E5M2: return mix(to_halves(x) >> 8, uvec4(0x7Fu), is_nan(x));
    default: return uvec4(ivec4(x));
  }
}

uvec4 split_bytes(uint word) {
  return (uvec4(word) >> uvec4(0, 8, 16, 24)) & 0xFFu;
}

uint joined_bytes(uvec4 bytes) {
  const uvec4 placed = (bytes & 0xFFu) << uvec4(0, 8, 16, 24);
  return placed.x | placed.y | placed.z | placed.w;
}

// An int64 comes back as the bits of the nearest float32.
uint element_bits(const uint operand, int at) {
  const uint bytes = BYTES(form_of(operand));
  if (bytes == 8) {
    return floatBitsToUint(int64_to_float(pairs[operand - 1].at[at]));
  }
  const uint byte = uint(at) * bytes;
  const uint word = words[operand - 1].at[byte / 4];
  return bytes == 4 ? word : (word >> (8 * (byte % 4))) & ((1u << (8 * bytes)) - 1);
}

uvec4 gathered_bits(const uint operand, ivec4 at) {
  return uvec4(element_bits(operand, at.x), element_bits(operand, at.y),
               element_bits(operand, at.z), element_bits(operand, at.w));
}

uvec4 vector_bits(const uint operand, uint vector) {
  const uint bytes = BYTES(form_of(operand));
  if (bytes == 1) {
    return split_bytes(words[operand - 1].at[vector]);
  }
  if (bytes == 2) {
    return (pairs[operand - 1].at[vector].xxyy >> uvec4(0, 16, 0, 16)) & 0xFFFFu;
  }
  return quads[operand - 1].at[vector];
}

// The first column must exist. Those that do not repeat the last.
uvec4 load_bits(const uint operand, int start, uint column) {
  const uint access = ACCESS(form_of(operand));
  if (access == kVector) {
    return vector_bits(operand, (uint(start) + column) / 4);
  }
  if (access == kBroadcast) {
    return uvec4(element_bits(operand, start));
  }
  const uvec4 columns = min(column + uvec4(0, 1, 2, 3), operands[operand].last_column);
  return gathered_bits(operand, start + ivec4(columns) * operands[operand].column_stride);
}

vec4 load_from(const uint operand, int start, uint column) {
  return decoded(TYPE(form_of(operand)), load_bits(operand, start, column));
}

vec4 load(const uint operand, uint row, uint column) {
  return load_from(operand, row_start(operand, row), column);
}

void store_element(int at, uint bits) {
  if (BYTES(kForm0) == 1) {
    result_bytes[at] = uint8_t(bits);
  } else if (BYTES(kForm0) == 2) {
    result_shorts[at] = uint16_t(bits);
  } else {
    result_words[at] = bits;
  }
}

void store_vector(uint vector, uvec4 bits) {
  if (BYTES(kForm0) == 1) {
    result_words[vector] = joined_bytes(bits);
  } else if (BYTES(kForm0) == 2) {
    result_pairs[vector] = (bits.xz & 0xFFFFu) | (bits.yw << 16);
  } else {
    result_quads[vector] = bits;
  }
}

// Writes those of the four columns that lie before `end`.
void store(uint row, uint column, uint end, vec4 values) {
  const int start = row_start(kResult, row);
  const uvec4 bits = encoded(TYPE(kForm0), values);
  if (ACCESS(kForm0) == kVector) {
    store_vector((uint(start) + column) / 4, bits);
    return;
  }
  [[unroll]] for (uint lane = 0; lane < 4; ++lane) {
    if (column + lane < end) {
      store_element(start + int(column + lane) * operands[kResult].column_stride, bits[lane]);
    }
  }
}
