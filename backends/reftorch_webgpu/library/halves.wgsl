// Between a float32 and the bits of a 16-bit float. reftorch_kernels/c_halves.py has the formats.
// WGSL's own unpack2x16float and pack2x16float may flush subnormals, and round either way.

// Element `at` of an array of 16-bit numbers is in word at / 2, and an even one is its low half.
fn half_shift(at: i32) -> u32 { return u32(at & 1) * 16u; }

fn half_of(word: u32, at: i32) -> u32 { return (word >> half_shift(at)) & 0xffffu; }

fn widen_bfloat16(pattern: u32) -> f32 { return from_bits(pattern << 16u); }

fn widen_float16(pattern: u32) -> f32 {
    let size = pattern & 0x7fffu;
    let normal = (size << 13u) + (112u << 23u);
    let number = select(normal, bits(f32(size) * 0x1p-24f), size < 0x400u);
    let wide = select(number, (size << 13u) | INFINITY, size >= 0x7c00u);
    return from_bits(wide | ((pattern & 0x8000u) << 16u));
}

fn round_to_bfloat16(x: f32) -> u32 {
    let high = bits(x) >> 16u;
    let payload = select(high, high | 0x40u, (bits(x) & 0xffffu) != 0u);
    return select((bits(x) + 0x7fffu + (high & 1u)) >> 16u, payload, float_isnan(x));
}

fn round_to_float16(x: f32) -> u32 {
    let size = magnitude(x);
    let high = size >> 13u;
    let normal = min((size - (112u << 23u) + 0xfffu + (high & 1u)) >> 13u, 0x7c00u);
    let subnormal = u32(round(from_bits(min(size, 113u << 23u)) * 0x1p24f));
    let number = select(normal, subnormal, size < (113u << 23u));
    let payload = select(high, high | 0x200u, (size & 0x1fffu) != 0u) & 0x7fffu;
    return select(number, payload, float_isnan(x)) | ((bits(x) >> 16u) & 0x8000u);
}
