// As much of CUDA as our kernels use. Without system headers, they compile several times faster.
#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

struct Index { unsigned x; };
extern "C" {
extern Index threadIdx, blockIdx, blockDim;
void __syncthreads();

#define ONE(name) double name(double); float name##f(float);
#define TWO(name) double name(double, double); float name##f(float, float);
ONE(acos) ONE(acosh) ONE(asin) ONE(asinh) ONE(atan) ONE(atanh) ONE(ceil) ONE(cos) ONE(cosh)
ONE(exp) ONE(expm1) ONE(fabs) ONE(floor) ONE(log) ONE(log10) ONE(log1p) ONE(log2) ONE(rint)
ONE(sin) ONE(sinh) ONE(sqrt) ONE(tan) ONE(tanh) ONE(trunc)
TWO(atan2) TWO(copysign) TWO(fmod) TWO(hypot) TWO(nextafter) TWO(pow)
}

// The C library finds a subnormal by its bits, and scales it with a product that the CPU flushes.
static inline float flushed(float x) { return x == 0 ? __builtin_copysignf(0, x) : x; }
#define logf(x) logf(flushed(x))
#define log2f(x) log2f(flushed(x))
#define log10f(x) log10f(flushed(x))
#define powf(x, y) powf(flushed(x), flushed(y))

#define signbit(x) __builtin_signbit(x)
static inline float __fmul_rn(float a, float b) { return a * b; }
static inline double __dmul_rn(double a, double b) { return a * b; }
static inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
static inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
template <class T> static inline T min(T a, T b) { return a < b ? a : b; }
template <class T> static inline T max(T a, T b) { return a > b ? a : b; }
