// Trigonometry. WGSL's own sine need only be right to 2^-11, and only between -pi and pi.

const PI = 3.141592653589793;

// 32 bits of 2 / pi, from `start` on. The binary point comes before bit 32.
fn two_over_pi(start: u32) -> u32 {
    var words = array<u32, 8>(
        0x00000000u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u,
        0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu,
    );
    let both = Long(words[start / 32u + 1u], words[start / 32u]);
    return shifted_left(both, start % 32u).y;
}

struct Angle { quarters: u32, rest: f32 }

// |x| as quarter turns, and a rest of at most pi / 4. Of the bits of 2 / pi, the earlier ones only
// add whole turns to the product with x, and the later ones are too small to matter.
fn reduced(x: f32) -> Angle {
    if (magnitude(x) <= bits(PI / 4)) { return Angle(0u, float_fabs(x)); }
    if (!is_finite(x)) { return Angle(0u, nan()); }
    let start = u32(exponent(x) + 30);
    let window = Long(two_over_pi(start + 32u), two_over_pi(start));
    let carry = full_product(mantissa(x), two_over_pi(start + 64u)).y;
    // The product counts quarter turns, with 62 bits after the point.
    let turns = long_add(long_multiply(Long(mantissa(x), 0u), window), Long(carry, 0u));
    let quarters = (turns.y + (1u << 29u)) >> 30u;
    let fraction = float_from_long(Long(turns.x, turns.y - (quarters << 30u)));
    return Angle(quarters, fraction * (PI / 2 * 0x1p-62));
}

// The sine of r and so many quarter turns, by Taylor's series.
fn sine(quarters: u32, r: f32) -> f32 {
    let q = r * r;
    let odd = r + r * q * (-1.0 / 6 + q * (1.0 / 120 + q * (-1.0 / 5040 + q / 362880)));
    let high = -1.0 / 720 + q * (1.0 / 40320 - q / 3628800);
    let even = 1.0 + q * (-0.5 + q * (1.0 / 24 + q * high));
    let value = select(odd, even, (quarters & 1u) != 0u);
    return negated_if(value, (quarters & 2u) != 0u);
}

fn negated_if(x: f32, condition: bool) -> f32 { return select(x, float_negative(x), condition); }

fn float_sin(x: f32) -> f32 {
    let angle = reduced(x);
    return negated_if(sine(angle.quarters, angle.rest), float_signbit(x));
}

fn float_cos(x: f32) -> f32 {
    let angle = reduced(x);
    return sine(angle.quarters + 1u, angle.rest);
}

fn float_tan(x: f32) -> f32 {
    let angle = reduced(x);
    let ratio = sine(angle.quarters, angle.rest) / sine(angle.quarters + 1u, angle.rest);
    return negated_if(ratio, float_signbit(x));
}

// For t from 0 to 1. Past tan(pi / 8), the series is taken around pi / 4.
fn arctangent(t: f32) -> f32 {
    let is_far = t > 0.41421356;
    let s = select(t, (t - 1.0) / (t + 1.0), is_far);
    let q = s * s;
    let high = -1.0 / 11 + q * (1.0 / 13 + q * (-1.0 / 15 + q / 17));
    let series = s + s * q * (-1.0 / 3 + q * (1.0 / 5 + q * (-1.0 / 7 + q * (1.0 / 9 + q * high))));
    return select(series, PI / 4 + series, is_far);
}

fn float_atan2(y: f32, x: f32) -> f32 {
    if (!ordered(x, y)) { return nan(); }
    let small = from_bits(min(magnitude(x), magnitude(y)));
    let large = from_bits(max(magnitude(x), magnitude(y)));
    let slope = select(float_divide(small, large), 1.0, is_infinite(small));
    var angle = arctangent(select(slope, 0.0, is_zero(small)));
    if (magnitude(y) > magnitude(x)) { angle = PI / 2 - angle; }
    if (float_signbit(x)) { angle = PI - angle; }
    return float_copysign(angle, y);
}

fn float_atan(x: f32) -> f32 { return float_atan2(x, 1.0); }

// The other side of a right triangle whose hypotenuse is 1.
fn other_side(x: f32) -> f32 { return float_sqrt(hidden(1.0 - x) * hidden(1.0 + x)); }

fn float_asin(x: f32) -> f32 { return float_atan2(x, other_side(x)); }

fn float_acos(x: f32) -> f32 { return float_atan2(other_side(x), x); }
