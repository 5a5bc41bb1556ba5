// The instructions of a fused formula. The linker (linker.h) fills the body of each `formula_N`
// with calls to them, by name, so their parameters are `const`: those are passed by value.

vec4 formula_0(const vec4 x, const uint row, const uint column) { return x; }
vec4 formula_1(const vec4 x, const uint row, const uint column) { return x; }
vec4 formula_2(const vec4 x, const uint row, const uint column) { return x; }

vec4 op_number(const uint index) { return vec4(numbers[index / 4][index % 4]); }

vec4 op_input(const uint operand, const uint row, const uint column) {
  return load(operand, row, column);
}

// The operand's elements at these positions.
vec4 op_lookup(const uint operand, const vec4 positions) {
  const ivec4 at = operands[operand].offset + ivec4(positions);
  return decoded(TYPE(form_of(operand)), gathered_bits(operand, at));
}

// `precise` keeps the driver from merging two instructions, and so skipping a rounding.
#define UNARY(name, expression) \
  vec4 op_##name(const vec4 a) { precise vec4 result = expression; return result; }
#define BINARY(name, expression) \
  vec4 op_##name(const vec4 a, const vec4 b) { precise vec4 result = expression; return result; }

vec4 truth(bvec4 condition, vec4 a, vec4 b) {
  return mix(mix(vec4(condition), vec4(0), is_nan(a)), vec4(0), is_nan(b));
}

vec4 round_to_half(vec4 x) {
  const vec4 rounded = round_to_format(x, 10, -14);
  return mix(rounded, with_sign_of(vec4(kInfinity), x), greaterThan(abs(rounded), vec4(65504)));
}

vec4 flushed(vec4 half_value) {
  const bvec4 is_subnormal = lessThan(magnitude_bits(half_value), uvec4(0x38800000u));
  return mix(half_value, with_sign_of(vec4(0), half_value), is_subnormal);
}

vec4 round_to_bfloat(vec4 x) {
  const uvec4 bits = floatBitsToUint(x);
  return unless_nan(uintBitsToFloat((bits + 0x7FFFu + ((bits >> 16) & 1u)) & 0xFFFF0000u), x);
}

vec4 round_to_float8(vec4 x, int fraction_bits, int least_exponent, float largest) {
  return unless_nan(round_to_format(clamp(x, -largest, largest), fraction_bits, least_exponent), x);
}

// The driver's root may be some places off, so it takes one step of Newton's method.
vec4 sqrt_of(vec4 x) {
  const vec4 root = sqrt(x);
  precise vec4 square = root * root;
  precise vec4 better = root + ((x - square) - error_of_product(root, root, square)) / (2 * root);
  return with_limits(mix(root, better, is_finite(better)), x, x, x);
}

UNARY(neg, uintBitsToFloat(floatBitsToUint(a) ^ 0x80000000u))
UNARY(abs, uintBitsToFloat(magnitude_bits(a)))
UNARY(floor, with_sign_of(floor(a), a))
UNARY(ceil, with_sign_of(ceil(a), a))
UNARY(round, with_sign_of(roundEven(a), a))
UNARY(sqrt, sqrt_of(a))
UNARY(exp, exp_of(a))
UNARY(log, log_of(a))
UNARY(erf, erf_of(a))
UNARY(tanh, tanh_of(a))
UNARY(sigmoid, sigmoid_of(a))
UNARY(softplus, softplus_of(a))
UNARY(sin, sine_of(a, 0))
UNARY(cos, sine_of(a, 1))
UNARY(atan, atan_of(a))
UNARY(round_to_half, round_to_half(a))
UNARY(flush_to_half, flushed(round_to_half(a)))
UNARY(round_to_bfloat, round_to_bfloat(a))
UNARY(round_to_e4m3, round_to_float8(a, 3, -6, 448.0))
UNARY(round_to_e5m2, round_to_float8(a, 2, -14, 57344.0))
UNARY(nan_to_zero, mix(a, vec4(0), is_nan(a)))

BINARY(add, a + b)
BINARY(sub, a - b)
BINARY(mul, a * b)
BINARY(div, quotient(a, b))
BINARY(min, smaller(a, b))
BINARY(max, larger(a, b))
BINARY(fractional_power, fractional_power_of(a, b))
BINARY(leaky, mix(a, a * b, lessThan(a, vec4(0))))
BINARY(less, truth(lessThan(a, b), a, b))
BINARY(less_or_equal, truth(lessThanEqual(a, b), a, b))
BINARY(equal, truth(equal(a, b), a, b))

vec4 op_clamp(const vec4 a, const vec4 b, const vec4 c) { return smaller(larger(a, b), c); }
vec4 op_fma(const vec4 a, const vec4 b, const vec4 c) { return exact_fma(a, b, c); }

// As a clamp, but a zero keeps its sign.
vec4 op_bound(const vec4 a, const vec4 b, const vec4 c) {
  const vec4 raised = mix(a, b, lessThan(a, b));
  return mix(raised, c, greaterThan(raised, c));
}

vec4 op_where(const vec4 a, const vec4 b, const vec4 c) {
  return mix(b, c, equal(magnitude_bits(a), uvec4(0)));
}

// The correctly rounded quotient of moderate numbers, given the divisor's reciprocal.
vec4 op_exact_div(const vec4 a, const vec4 divisor, const vec4 reciprocal) {
  precise vec4 estimate = a * reciprocal;
  return exact_fma(exact_fma(-estimate, divisor, a), reciprocal, estimate);
}

#ifdef HALF_ARITHMETIC
// The device's own half instructions, for arguments that are halves.
UNARY(half_sqrt, with_limits(vec4(sqrt(f16vec4(a))), a, a, a))
UNARY(half_exp, unless_nan(flushed(vec4(exp(f16vec4(a)))), a))
UNARY(half_log, with_limits(flushed(vec4(log(f16vec4(a)))), a, vec4(-kInfinity), a))
BINARY(half_add, flushed(vec4(f16vec4(a) + f16vec4(b))))
BINARY(half_sub, flushed(vec4(f16vec4(a) - f16vec4(b))))
BINARY(half_mul, flushed(vec4(f16vec4(a) * f16vec4(b))))
BINARY(half_div, flushed(vec4(f16vec4(a) / f16vec4(b))))
#endif
