// Vulkan lets a driver's elementary functions, divisions and conversions be far less accurate than
// the CPU's kernels, and says little of their special values. These build on what it does promise:
// correctly rounded sums and products. The polynomials are those of kernels/math-inl.h.

#define kInfinity uintBitsToFloat(0x7F800000u)
#define kNaN uintBitsToFloat(0x7FC00000u)

// The logarithm of 2 in two parts. The first is short, so its product with an exponent is exact.
const float kLn2Upper = 0.693359375;
const float kLn2Lower = -2.12194440e-4;

// These look at bits, since a driver may assume that a comparison meets no NaN.
uvec4 magnitude_bits(vec4 x) {
  return floatBitsToUint(x) & 0x7FFFFFFFu;
}

bvec4 is_nan(vec4 x) {
  return greaterThan(magnitude_bits(x), uvec4(0x7F800000u));
}

bvec4 is_finite(vec4 x) {
  return lessThan(magnitude_bits(x), uvec4(0x7F800000u));
}

vec4 with_sign_of(vec4 magnitude, vec4 x) {
  return uintBitsToFloat(magnitude_bits(magnitude) | (floatBitsToUint(x) & 0x80000000u));
}

vec4 unless_nan(vec4 result, vec4 x) {
  return mix(result, x, is_nan(x));
}

vec4 larger(vec4 a, vec4 b) {
  return unless_nan(unless_nan(max(a, b), a), b);
}

vec4 smaller(vec4 a, vec4 b) {
  return unless_nan(unless_nan(min(a, b), a), b);
}

// For n from -126 to 127.
vec4 power_of_two(ivec4 n) {
  return intBitsToFloat((n + 127) << 23);
}

ivec4 exponent_of(vec4 x) {
  return ivec4(magnitude_bits(x) >> 23) - 127;
}

// The nearest number with so many bits of fraction, in a format whose normal numbers start at
// 2^least_exponent. It does not overflow.
vec4 round_to_format(vec4 x, int fraction_bits, int least_exponent) {
  const ivec4 step = clamp(exponent_of(x), least_exponent, 100) - fraction_bits;
  return with_sign_of(roundEven(x * power_of_two(-step)) * power_of_two(step), x);
}

// a + b - sum, exactly.
vec4 error_of_sum(vec4 a, vec4 b, vec4 sum) {
  precise vec4 b_part = sum - a;
  precise vec4 error = (a - (sum - b_part)) + (b - b_part);
  return error;
}

// a * b - product, exactly. Halves of 12 bits have exact products. For a tiny product or factor
// it is 0, since a device that flushes subnormals would lose some of the parts and keep others.
vec4 error_of_product(vec4 a, vec4 b, vec4 product) {
  const vec4 a_high = uintBitsToFloat(floatBitsToUint(a) & 0xFFFFF000u);
  const vec4 b_high = uintBitsToFloat(floatBitsToUint(b) & 0xFFFFF000u);
  precise vec4 a_low = a - a_high;
  precise vec4 b_low = b - b_high;
  precise vec4 error =
      (((a_high * b_high - product) + a_high * b_low) + a_low * b_high) + a_low * b_low;
  const vec4 smallest = min(abs(product) * 1e-7, min(abs(a), abs(b)));
  return mix(error, vec4(0), lessThan(smallest, vec4(1e-30)));
}

// a * b + c with one rounding, which GLSL's fma need not give. The small parts are added with
// rounding to odd, which keeps the last sum from rounding twice (Boldo and Melquiond, 2008).
vec4 exact_fma(vec4 a, vec4 b, vec4 c) {
  precise vec4 product = a * b;
  precise vec4 sum = c + product;
  const vec4 first = error_of_product(a, b, product);
  const vec4 second = error_of_sum(c, product, sum);
  precise vec4 small = first + second;
  const vec4 lost = error_of_sum(first, second, small);
  const uvec4 bits = floatBitsToUint(small);
  const uvec4 odd = (bits - ((bits ^ floatBitsToUint(lost)) >> 31)) | 1u;
  precise vec4 result = sum + mix(small, uintBitsToFloat(odd), notEqual(lost, vec4(0)));
  return mix(sum, result, is_finite(result));
}

// One correction by the remainder makes a quotient exact wherever it can be, as an index must be.
vec4 quotient(vec4 a, vec4 b) {
  // The reciprocal of a larger divisor would be subnormal.
  const vec4 scale = mix(vec4(1), vec4(0.25), greaterThan(abs(b), vec4(8e37)));
  precise vec4 estimate = (a * scale) / (b * scale);
  precise vec4 product = estimate * b;
  precise vec4 corrected = estimate + ((a - product) - error_of_product(estimate, b, product)) / b;
  return mix(estimate, with_sign_of(corrected, estimate), is_finite(corrected));
}

// x * 2^n, for n from -252 to 254.
vec4 scaled_by(vec4 x, ivec4 n) {
  precise vec4 result = (x * power_of_two(n >> 1)) * power_of_two(n - (n >> 1));
  return result;
}

vec4 exp_of(vec4 x) {
  const vec4 bounded = clamp(x, -110.0, 89.0);
  const vec4 n = roundEven(bounded * 1.44269504);
  precise vec4 r = (bounded - n * kLn2Upper) - n * kLn2Lower;
  return unless_nan(scaled_by(exp2(r * 1.44269504), ivec4(n)), x);
}

// log(1 + f), for 1 + f between sqrt(1/2) and sqrt(2).
vec4 log_near_one(vec4 f) {
  const vec4 s = f / (f + 2);
  const vec4 z = s * s;
  return f - s * (f - z * ((0.298721552 * z + 0.399775267) * z + 0.666667759));
}

// A positive number as 2^exponent * exp(result). Subnormals are read from their bits, since the
// device may take them for zero.
vec4 split_log(vec4 x, out vec4 exponent) {
  const bvec4 is_subnormal = lessThan(magnitude_bits(x), uvec4(0x00800000u));
  const ivec4 bits = floatBitsToInt(mix(abs(x), vec4(magnitude_bits(x)), is_subnormal));
  const ivec4 n = (bits - floatBitsToInt(0.70710678)) >> 23;
  exponent = vec4(n) - mix(vec4(0), vec4(149), is_subnormal);
  return log_near_one(intBitsToFloat(bits - (n << 23)) - 1);
}

// What a logarithm or a power gives outside the positive finite numbers.
vec4 with_limits(vec4 result, vec4 x, vec4 at_zero, vec4 at_infinity) {
  result = mix(at_infinity, result, is_finite(x));
  result = mix(result, vec4(kNaN), greaterThan(floatBitsToUint(x), uvec4(0x7F800000u)));
  return mix(result, at_zero, equal(magnitude_bits(x), uvec4(0)));
}

vec4 log_of(vec4 x) {
  vec4 n;
  const vec4 rest = split_log(x, n);
  precise vec4 result = n * kLn2Upper + (n * kLn2Lower + rest);
  return with_limits(result, x, vec4(-kInfinity), vec4(kInfinity));
}

// For a y that is no integer, and at most 4 from zero.
vec4 fractional_power_of(vec4 x, vec4 y) {
  x = mix(x, vec4(kInfinity), equal(floatBitsToUint(x), uvec4(0xFF800000u)));
  vec4 n;
  const vec4 rest = split_log(x, n);
  precise vec4 product = n * y;
  const vec4 whole = roundEven(product);
  precise vec4 fraction = (product - whole) + error_of_product(n, y, product);
  const vec4 near_one = exp_of(y * rest + fraction * 0.69314718);
  const bvec4 rises = greaterThan(y, vec4(0));
  return with_limits(scaled_by(near_one, ivec4(clamp(whole, -240.0, 240.0))), x,
                     mix(vec4(kInfinity), vec4(0), rises), mix(vec4(0), vec4(kInfinity), rises));
}

vec4 sigmoid_of(vec4 x) {
  const vec4 small = exp_of(-abs(x));
  return mix(vec4(1), small, lessThan(x, vec4(0))) / (small + 1);
}

vec4 softplus_of(vec4 x) {
  const vec4 small = exp_of(-abs(x));
  const bvec4 is_halved = greaterThan(small, vec4(0.41421356));
  const vec4 rest = log_near_one(mix(small, small * 0.5 - 0.5, is_halved));
  return max(x, 0.0) + (rest + mix(vec4(0), vec4(0.69314718), is_halved));
}

vec4 tanh_of(vec4 x) {
  const vec4 a = min(abs(x), 10.0);
  const vec4 z = a * a;
  const vec4 series =
      (((-0.00571704376 * z + 0.0206505861) * z - 0.0537434965) * z + 0.133314908) * z -
      0.333332837;
  const vec4 far = 1 - 2 / (exp_of(a + a) + 1);
  return unless_nan(with_sign_of(mix(far, series * z * a + a, lessThan(a, vec4(0.625))), x), x);
}

vec4 erf_of(vec4 x) {
  const vec4 a = min(abs(x), 4.0);
  const vec4 z = a * a;
  vec4 series = (-0.000566015602 * z + 0.00492478954) * z - 0.0267177075;
  series = ((series * z + 0.112804115) * z - 0.376123548) * z + 0.128379121;

  // From 1 to 4, the base-2 logarithm of 1 - erf is close to a polynomial.
  const vec4 t = a - 1;
  vec4 power = (-0.00159632822 * t + 0.0128692081) * t - 0.0590693578;
  power = ((power * t - 1.21655357) * t - 3.80720925) * t - 2.66841698;
  const vec4 magnitude = mix(1 - exp2(power), series * a + a, lessThan(a, vec4(1)));
  return unless_nan(with_sign_of(magnitude, x), x);
}

vec4 atan_of(vec4 x) {
  const bvec4 is_steep = greaterThan(abs(x), vec4(1));
  const vec4 t = mix(abs(x), 1 / clamp(abs(x), 1.0, 1e30), is_steep);
  const vec4 z = t * t;
  vec4 series = ((0.00292068766 * z - 0.0163679104) * z + 0.0432118326) * z - 0.0755221248;
  series = (((series * z + 0.106660038) * z - 0.142110556) * z + 0.199937731) * z - 0.333331525;
  const vec4 angle = series * z * t + t;
  return unless_nan(with_sign_of(mix(angle, 1.57079633 - angle, is_steep), x), x);
}

// 32 bits of 2 / pi, from the one that is worth 2^(31 - place) on.
uint bits_of_two_over_pi(int place) {
  const uint words[8] = uint[](0u, 0xA2F9836Eu, 0x4E441529u, 0xFC2757D1u, 0xF534DDC0u, 0xDB629599u,
                               0x3C439041u, 0xFE5163ABu);
  const int shift = place & 31;
  return (words[place >> 5] << shift) | ((words[(place >> 5) + 1] >> 1) >> (31 - shift));
}

// Takes whole quarter turns from a finite angle of at least 1/2, by Payne and Hanek's method: only
// 96 bits of 2 / pi reach the last two bits of the count and the fraction after them.
float reduced_angle(float angle, out uint quarters) {
  const uint mantissa = (floatBitsToUint(angle) & 0x7FFFFFu) | 0x800000u;
  const int place = int(floatBitsToUint(angle) >> 23) - 120;
  uint high, low, lowest, unused, carry;
  umulExtended(mantissa, bits_of_two_over_pi(place + 32), high, low);
  umulExtended(mantissa, bits_of_two_over_pi(place + 64), lowest, unused);
  low = uaddCarry(low, lowest, carry);
  high += carry + mantissa * bits_of_two_over_pi(place);
  quarters = (high + 0x20000000u) >> 30;
  const float fraction = float(int(high - (quarters << 30))) + float(low) / 4294967296.0;
  return fraction * (1.57079633 / 1073741824.0);
}

// The sine of x plus `lead` quarter turns, which is 0 or 1.
float sine_of(float x, uint lead) {
  const uint magnitude = floatBitsToUint(x) & 0x7FFFFFFFu;
  if (magnitude >= 0x7F800000u) {
    return kNaN;
  }
  uint quarters = 0;
  const float r = abs(x) < 0.785 ? abs(x) : reduced_angle(uintBitsToFloat(magnitude), quarters);
  const float z = r * r;
  const float sine = ((-1.95152959e-4 * z + 8.33216087e-3) * z - 0.166666546) * z * r + r;
  const float cosine = (((2.44331571e-5 * z - 1.38873163e-3) * z + 0.0416666457) * z - 0.5) * z + 1;
  quarters += lead;
  const uint flips = (quarters << 30) ^ (lead == 0 ? floatBitsToUint(x) : 0u);
  return uintBitsToFloat(floatBitsToUint((quarters & 1u) == 0 ? sine : cosine) ^
                         (flips & 0x80000000u));
}

vec4 sine_of(vec4 x, uint lead) {
  return vec4(sine_of(x.x, lead), sine_of(x.y, lead), sine_of(x.z, lead), sine_of(x.w, lead));
}
