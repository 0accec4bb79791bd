// int64, which WGSL has only on some devices, as two words: the low one in x, the high one in y.

alias Long = vec2<u32>;

fn long_add(a: Long, b: Long) -> Long {
    let low = a.x + b.x;
    return Long(low, a.y + b.y + u32(low < a.x));
}

fn long_subtract(a: Long, b: Long) -> Long { return Long(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }

fn long_negative(a: Long) -> Long { return long_subtract(Long(), a); }

fn with_sign(a: Long, negative: bool) -> Long { return select(a, long_negative(a), negative); }

// All 64 bits of the product of two words, from the products of their halves.
fn full_product(a: u32, b: u32) -> Long {
    let first = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
    return Long(a * b, (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u));
}

fn long_multiply(a: Long, b: Long) -> Long {
    return full_product(a.x, b.x) + Long(0u, a.x * b.y + a.y * b.x);
}

fn long_signbit(a: Long) -> bool { return i32(a.y) < 0; }

fn long_equal(a: Long, b: Long) -> bool { return all(a == b); }

fn long_not_equal(a: Long, b: Long) -> bool { return any(a != b); }

fn unsigned_less(a: Long, b: Long) -> bool { return select((a.y < b.y), (a.x < b.x), a.y == b.y); }

fn long_less(a: Long, b: Long) -> bool {
    return unsigned_less(a, b) != (long_signbit(a) != long_signbit(b));
}

fn long_less_equal(a: Long, b: Long) -> bool { return !long_less(b, a); }

fn long_greater(a: Long, b: Long) -> bool { return long_less(b, a); }

fn long_greater_equal(a: Long, b: Long) -> bool { return !long_less(a, b); }

// A word can be shifted by 31 at most, so the bits that cross over move in two steps.
fn shifted_left(a: Long, count: u32) -> Long {
    let n = count & 31u;
    let near = Long(a.x << n, (a.y << n) | ((a.x >> 1u) >> (31u - n)));
    return select(near, Long(0u, near.x), count >= 32u);
}

fn long_bitwise_left_shift(a: Long, count: Long) -> Long { return shifted_left(a, count.x); }

fn long_bitwise_right_shift(a: Long, count: Long) -> Long {
    let n = count.x & 31u;
    let near = Long((a.x >> n) | ((a.y << 1u) << (31u - n)), u32(i32(a.y) >> n));
    return select(near, Long(near.y, u32(i32(a.y) >> 31u)), count.x >= 32u);
}

// The quotient of the sizes, by long division: a bit at a time, unless both fit in a word.
fn quotient_of_sizes(a: Long, b: Long) -> Long {
    var digits = with_sign(a, long_signbit(a));  // the quotient moves in as the dividend moves out
    let divisor = with_sign(b, long_signbit(b));
    if ((digits.y | divisor.y) == 0u) { return Long(digits.x / divisor.x, 0u); }
    var rest = Long();
    for (var i = 0; i < 64; i++) {
        rest = shifted_left(rest, 1u) | Long(digits.y >> 31u, 0u);
        let fits = !unsigned_less(rest, divisor);
        rest = select(rest, long_subtract(rest, divisor), fits);
        digits = shifted_left(digits, 1u) | Long(u32(fits), 0u);
    }
    return digits;
}

fn long_divide(a: Long, b: Long) -> Long {
    return with_sign(quotient_of_sizes(a, b), long_signbit(a) != long_signbit(b));
}

fn long_modulo(a: Long, b: Long) -> Long {
    return long_subtract(a, long_multiply(long_divide(a, b), b));
}

fn long_from_int(a: i32) -> Long { return Long(u32(a), u32(a >> 31u)); }

// Rounds once: the leading word is converted, with one bit that stands for all the rest.
fn float_from_long(a: Long) -> f32 {
    let size = with_sign(a, long_signbit(a));
    let zeros = countLeadingZeros(size.y);
    let top = shifted_left(size, zeros);
    let value = scaled(f32(top.y | u32(top.x != 0u)), 32 - i32(zeros));
    return select(value, -value, long_signbit(a));
}

// What is out of range becomes the lowest integer, as on x86.
fn long_from_float(x: f32) -> Long {
    let n = exponent(x);
    let small = Long(mantissa(x) >> u32(clamp(-n, 0, 31)), 0u);
    let size = shifted_left(small, u32(max(n, 0)));
    return select(with_sign(size, float_signbit(x)), Long(0u, SIGN), n >= 40);
}

// Vulkan leaves % undefined for negative operands.
fn int_modulo(a: i32, b: i32) -> i32 { return a - a / b * b; }

fn int_bitwise_left_shift(a: i32, count: i32) -> i32 { return a << u32(count); }

fn int_bitwise_right_shift(a: i32, count: i32) -> i32 { return a >> u32(count); }
