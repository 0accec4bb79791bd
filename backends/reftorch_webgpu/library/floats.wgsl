// IEEE 754's rules for float32. WGSL lets a compiler assume that there is no NaN or infinity, and
// rearrange arithmetic as if it were exact. So tests look at the bits, which it must respect.

const SIGN = 0x80000000u;

const INFINITY = 0x7f800000u;

fn bits(x: f32) -> u32 { return bitcast<u32>(x); }

// The compiler can't know that `unknown_zero` is 0, so it knows nothing about the result.
fn from_bits(pattern: u32) -> f32 { return bitcast<f32>(pattern | unknown_zero); }

// x itself, but safe from rewritings such as 0 * x = 0 and (x + y) - x = y.
fn hidden(x: f32) -> f32 { return from_bits(bits(x)); }

fn infinity() -> f32 { return from_bits(INFINITY); }

fn nan() -> f32 { return from_bits(0x7fc00000u); }

// Metal's fast maths may see that a test of plain bits is for NaN, infinity or -0, and drop it.
fn hidden_bits(x: f32) -> u32 { return bits(x) ^ unknown_zero; }

// Floats of one sign are in the same order as their bits, with NaN above infinity.
// If the device's arithmetic takes subnormals for zero, then the product makes the tests do so too.
fn magnitude(x: f32) -> u32 { return hidden_bits(x * hidden(1.0)) & ~SIGN; }

fn is_zero(x: f32) -> bool { return magnitude(x) == 0u; }

fn is_finite(x: f32) -> bool { return magnitude(x) < INFINITY; }

fn is_infinite(x: f32) -> bool { return magnitude(x) == INFINITY; }

fn float_isnan(x: f32) -> bool { return magnitude(x) > INFINITY; }

fn float_signbit(x: f32) -> bool { return hidden_bits(x) >= SIGN; }

fn float_negative(x: f32) -> f32 { return bitcast<f32>(hidden_bits(x) ^ SIGN); }

fn float_fabs(x: f32) -> f32 { return bitcast<f32>(magnitude(x)); }

fn float_copysign(x: f32, y: f32) -> f32 {
    return bitcast<f32>(magnitude(x) | (hidden_bits(y) & SIGN));
}

// The two are hidden in different ways, or x - x would be 0 even for infinity.
fn float_subtract(x: f32, y: f32) -> f32 { return hidden(x) - bitcast<f32>(hidden_bits(y)); }

// A GPU would fuse the product with a later sum, and skip its rounding.
fn float_multiply(x: f32, y: f32) -> f32 { return hidden(x * y); }

// An integer that sorts as x does, and is the same for both zeros.
fn rank(x: f32) -> i32 { return select(i32(magnitude(x)), -i32(magnitude(x)), float_signbit(x)); }

fn ordered(x: f32, y: f32) -> bool { return max(magnitude(x), magnitude(y)) <= INFINITY; }

fn float_equal(x: f32, y: f32) -> bool { return ordered(x, y) & (rank(x) == rank(y)); }

fn float_not_equal(x: f32, y: f32) -> bool { return !float_equal(x, y); }

fn float_less(x: f32, y: f32) -> bool { return ordered(x, y) & (rank(x) < rank(y)); }

fn float_less_equal(x: f32, y: f32) -> bool { return ordered(x, y) & (rank(x) <= rank(y)); }

fn float_greater(x: f32, y: f32) -> bool { return float_less(y, x); }

fn float_greater_equal(x: f32, y: f32) -> bool { return float_less_equal(y, x); }

// From 2^23 on, every float is whole.
fn whole(x: f32, rounded: f32) -> f32 {
    return select(x, float_copysign(rounded, x), magnitude(x) < bits(8388608.0));
}

fn float_ceil(x: f32) -> f32 { return whole(x, ceil(x)); }

fn float_floor(x: f32) -> f32 { return whole(x, floor(x)); }

fn float_round(x: f32) -> f32 { return whole(x, round(x)); }

fn float_trunc(x: f32) -> f32 { return whole(x, trunc(x)); }

fn float_sqrt(x: f32) -> f32 {
    let root = select(x, sqrt(x), is_finite(x) & !is_zero(x));
    return select(root, nan(), float_less(x, 0.0));
}

fn float_nextafter(x: f32, y: f32) -> f32 {
    if (!ordered(x, y)) { return nan(); }
    if (rank(x) == rank(y)) { return y; }
    if (is_zero(x)) { return float_copysign(from_bits(1u), y); }
    let outward = (rank(x) < rank(y)) != float_signbit(x);
    return from_bits(select(bits(x) - 1u, bits(x) + 1u, outward));
}

// A finite x has the size mantissa(x) * 2^exponent(x), where both are integers.
fn mantissa(x: f32) -> u32 {
    return (magnitude(x) & 0x7fffffu) | select(0u, 0x800000u, magnitude(x) >= 0x800000u);
}

fn exponent(x: f32) -> i32 { return max(i32(magnitude(x) >> 23u), 1) - 150; }

// x * 2^n. Two steps reach powers that are no floats themselves.
fn scaled(x: f32, n: i32) -> f32 {
    let first = n >> 1u;
    return hidden(x * from_bits(u32(first + 127) << 23u)) * from_bits(u32(n - first + 127) << 23u);
}

// A GPU divides as x * (1 / y). So x / x can be below 1, and the reciprocal of a large y is flushed
// to zero. Dividing the mantissas keeps in range, and the exact remainder corrects the last bits.
fn float_divide(x: f32, y: f32) -> f32 {
    let a = select(x, f32(mantissa(x)), is_finite(x));
    let b = select(y, f32(mantissa(y)), is_finite(y));
    let q = a / b;
    // a - q * b. Both terms overflow 32 bits, but their difference doesn't.
    let shift = u32(exponent(a) - exponent(b) - exponent(q));
    let rest = bitcast<i32>((mantissa(a) << shift) - mantissa(q) * mantissa(b));
    let digits = f32(mantissa(q)) + f32(rest) / f32(mantissa(b));
    let size = scaled(hidden(digits), clamp(exponent(q) + exponent(x) - exponent(y), -252, 252));
    let sign = bitcast<f32>(hidden_bits(x) ^ bits(y));
    return float_copysign(select(q, size, is_finite(q) & !is_zero(q)), sign);
}

// Long division of the mantissas, eight bits at a time, which is exact.
fn float_fmod(x: f32, y: f32) -> f32 {
    if (!is_finite(x) || float_isnan(y) || is_zero(y)) { return nan(); }
    if (magnitude(x) < magnitude(y)) { return x; }
    var rest = mantissa(x) % mantissa(y);
    for (var left = exponent(x) - exponent(y); left > 0; left -= 8) {
        rest = (rest << u32(min(left, 8))) % mantissa(y);
    }
    return float_copysign(scaled(f32(rest), exponent(y)), x);
}

fn float_hypot(x: f32, y: f32) -> f32 {
    if (is_infinite(x) || is_infinite(y)) { return infinity(); }
    let n = max(exponent(x), exponent(y));  // scaling by it keeps the squares in range
    let a = scaled(x, -n);
    let b = scaled(y, -n);
    return scaled(float_sqrt(a * a + b * b), n);
}
