"""C functions between a float and the bits of a 16-bit float, for scalars and for vectors.

    float32     s eeeeeeee fffffffffffffffffffffff       exponent + 127
    bfloat16    s eeeeeeee fffffff                       exponent + 127
    float16     s eeeee ffffffffff                       exponent + 15

They need no extension, and do no arithmetic that a device could flush to zero. To round off some
low bits, add just under half their range, plus the last bit that stays: a tie then goes to even.
A NaN keeps its payload, and gets the quiet bit if the bits that go were part of it.
"""

from reftorch.base import dtypes

WIDEN = {
    dtypes.bfloat16: """\
{inline} {float} {name}({uint} bits) {{
    return {as_float}(bits << 16);
}}
""",
    dtypes.float16: """\
{inline} {float} {name}({uint} bits) {{
    {uint} size = bits & 0x7fffu;
    {uint} normal = (size << 13) + (112u << 23), special = (size << 13) | 0x7f800000u;
    // Floats just above 0.5 are 2^-24 apart, as float16's subnormals are.
    {uint} subnormal = {as_uint}({as_float}(size | 0x3f000000u) - 0.5f);
    {uint} wide = size < 0x400u ? subnormal : size < 0x7c00u ? normal : special;
    return {as_float}(wide | (bits & 0x8000u) << 16);
}}
""",
}
NARROW = {
    dtypes.bfloat16: """\
{inline} {uint} {name}({float} x) {{
    {uint} bits = {as_uint}(x), high = bits >> 16;
    {uint} nan = (bits & 0xffffu) != 0u ? high | 0x40u : high;
    return (bits & 0x7fffffffu) > 0x7f800000u ? nan : (bits + 0x7fffu + (high & 1u)) >> 16;
}}
""",
    dtypes.float16: """\
{inline} {uint} {name}({float} x) {{
    {uint} bits = {as_uint}(x), size = bits & 0x7fffffffu, high = size >> 13;
    {uint} normal = (size - (112u << 23) + 0xfffu + (high & 1u)) >> 13;
    // Floats just above 0.5 are 2^-24 apart, so this sum rounds as a subnormal must.
    {uint} subnormal = {as_uint}({as_float}(size) + 0.5f) - 0x3f000000u;
    {uint} number = size < (113u << 23) ? subnormal : normal < 0x7c00u ? normal : 0x7c00u;
    {uint} nan = ((size & 0x1fffu) != 0u ? high | 0x200u : high) & 0x7fffu;
    return (size > 0x7f800000u ? nan : number) | (bits >> 16 & 0x8000u);
}}
""",
}
