// Exponentials, logarithms and the hyperbolic functions. WGSL's own need only be right to about
// four digits in places, and may give anything at the ends of their ranges.

// A pair is a number with twice float32's digits: a rounded value, and what the rounding lost.
alias Pair = vec2<f32>;

// The first part is short, so that its product with an exponent is exact.
const LN_2 = Pair(0.693145751953125, 1.4286068203094173e-06);

fn exact_sum(a: f32, b: f32) -> Pair {
    let sum = a + b;
    let from_b = float_subtract(sum, a);
    let from_a = float_subtract(sum, from_b);
    return Pair(sum, hidden(float_subtract(a, from_a)) + hidden(float_subtract(b, from_b)));
}

// The leading 12 of a float's 24 bits. The product of two such numbers is exact.
fn leading(x: f32) -> f32 { return from_bits(bits(x) & 0xfffff000u); }

fn pair_product(a: Pair, b: Pair) -> Pair {
    let a_rest = hidden(a.x - leading(a.x)) + a.y;
    let b_rest = hidden(b.x - leading(b.x)) + b.y;
    let small = hidden(leading(a.x) * b_rest) + a_rest * b.x;
    return exact_sum(hidden(leading(a.x) * leading(b.x)), hidden(small));
}

// exp(r) - 1 - r by Taylor's series, for |r| up to ln(2) / 2.
fn exp_tail(r: f32) -> f32 {
    let high = 1.0 / 120 + r * (1.0 / 720 + r * (1.0 / 5040 + r * (1.0 / 40320)));
    return r * r * (0.5 + r * (1.0 / 6 + r * (1.0 / 24 + r * high)));
}

// exp(x) = 2^n exp(r), where r = x - n ln(2) is small.
fn exp_of_pair(x: Pair) -> f32 {
    let n = round(x.x * 1.4426950408889634);
    let r = Pair(hidden(x.x - n * LN_2.x), hidden(x.y - n * LN_2.y));
    let start = exact_sum(1.0, r.x);
    let value = scaled(start.x + hidden(start.y + r.y + exp_tail(r.x + r.y)), i32(n));
    let beyond = select(infinity(), 0.0, float_signbit(x.x));
    return select(select(beyond, nan(), float_isnan(x.x)), value, magnitude(x.x) < bits(110.0));
}

fn float_exp(x: f32) -> f32 { return exp_of_pair(Pair(x, 0.0)); }

fn float_expm1(x: f32) -> f32 {
    let near_zero = float_copysign(x + exp_tail(x), x);
    return select(float_exp(x) - 1.0, near_zero, magnitude(x) < bits(0.35));
}

// With |x| = 2^n m and m near 1, log |x| = n ln(2) + 2 atanh(s), where s = (m - 1) / (m + 1).
fn log_as_pair(x: f32) -> Pair {
    let digits = f32(mantissa(x));
    let shift = i32((bits(digits) - bits(0.70710678)) >> 23u);
    let m = from_bits(bits(digits) - (u32(shift) << 23u));
    let n = f32(exponent(x) + shift);
    let s = (m - 1.0) / (m + 1.0);
    let below = leading(m + 1.0);
    let below_rest = float_subtract(m, below - 1.0);
    let missed = float_subtract(hidden(m - 1.0) - leading(s) * below, leading(s) * below_rest);
    let q = s * s;
    let series = s * q * (1.0 / 3 + q * (1.0 / 5 + q * (1.0 / 7 + q * (1.0 / 9 + q / 11))));
    let start = exact_sum(n * LN_2.x, 2.0 * leading(s));
    return exact_sum(start.x, start.y + n * LN_2.y + 2.0 * (missed / (m + 1.0) + series));
}

// `value` where x has an ordinary logarithm.
fn checked_log(x: f32, value: f32) -> f32 {
    let of_size = select(select(x, value, is_finite(x)), float_negative(infinity()), is_zero(x));
    return select(of_size, nan(), float_less(x, 0.0));
}

fn float_log(x: f32) -> f32 { return checked_log(x, log_as_pair(x).x); }

fn float_log2(x: f32) -> f32 {
    return checked_log(x, pair_product(log_as_pair(x), Pair(1.44269502, 1.92596303e-08)).x);
}

fn float_log10(x: f32) -> f32 {
    return checked_log(x, pair_product(log_as_pair(x), Pair(0.434294492, -1.01030501e-08)).x);
}

fn float_log1p(x: f32) -> f32 {
    let sum = exact_sum(1.0, x);
    let logarithm = log_as_pair(sum.x);
    let value = logarithm.x + hidden(logarithm.y + sum.y / sum.x);
    return checked_log(sum.x, float_copysign(value, x));
}

// exp(y log |x|). The exponential magnifies the error of its argument, so that is kept as a pair.
fn float_pow(x: f32, y: f32) -> f32 {
    if (is_zero(y) || bits(x) == bits(1.0)) { return 1.0; }
    let is_whole = bits(float_trunc(y)) == bits(y);
    if (!ordered(x, y) || (float_less(x, 0.0) && is_finite(x) && !is_whole)) { return nan(); }
    let logarithm = log_as_pair(x);
    let is_large = magnitude(logarithm.x * y) > bits(110.0);
    var size = exp_of_pair(pair_product(logarithm, Pair(y, 0.0)));
    if (magnitude(x) == bits(1.0)) {
        size = 1.0;
    } else if (is_zero(x) || is_infinite(x) || is_large) {
        size = select(infinity(), 0.0, (magnitude(x) > bits(1.0)) == float_signbit(y));
    }
    let is_odd = is_whole && bits(float_trunc(0.5 * y)) != bits(0.5 * y);
    return select(size, float_copysign(size, x), is_odd);
}

// exp(x) / 2, even where exp(x) would overflow.
fn half_exp(x: f32) -> f32 {
    return select(x, exp_of_pair(Pair(x - LN_2.x, -LN_2.y)), is_finite(x));
}

fn float_sinh(x: f32) -> f32 {
    let t = float_expm1(float_fabs(x));
    let moderate = 0.5 * (t + t / (t + 1.0));
    return float_copysign(select(half_exp(float_fabs(x)), moderate, magnitude(x) < bits(9.0)), x);
}

fn float_cosh(x: f32) -> f32 {
    let e = float_exp(float_fabs(x));
    return select(half_exp(float_fabs(x)), 0.5 * (e + 1.0 / e), magnitude(x) < bits(9.0));
}

fn float_tanh(x: f32) -> f32 {
    let t = float_expm1(2.0 * float_fabs(x));
    return float_copysign(select(t / (t + 2.0), 1.0, is_infinite(t)), x);
}

// Far from zero, asinh and acosh are both log(2x), and squaring x could overflow.
fn log_of_twice(x: f32) -> f32 { return float_log(x) + (LN_2.x + LN_2.y); }

fn float_asinh(x: f32) -> f32 {
    let a = float_fabs(x);
    if (magnitude(x) > bits(4096.0)) { return float_copysign(log_of_twice(a), x); }
    return float_copysign(float_log1p(a + a * a / (1.0 + sqrt(1.0 + a * a))), x);
}

fn float_acosh(x: f32) -> f32 {
    if (float_less(x, 1.0)) { return nan(); }
    if (magnitude(x) > bits(4096.0)) { return log_of_twice(x); }
    let t = hidden(x - 1.0);
    return float_log1p(t + float_sqrt(t * (t + 2.0)));
}

fn float_atanh(x: f32) -> f32 {
    let a = float_fabs(x);
    if (magnitude(x) > bits(1.0)) { return nan(); }
    return float_copysign(0.5 * float_log1p(2.0 * a / (1.0 - a)), x);
}
