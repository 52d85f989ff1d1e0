// f32 functions within a relative 2⁻¹⁶, on the hardware's approximations. Those take subnormal numbers for zero.
#pragma once
#include "math/basic.h"

#if defined(TILE_NVIDIA)
#define TILE_APPROXIMATION(name, ptx, amd, portable)        \
    TILE_DEVICE f32 name(f32 x) {                           \
        asm(ptx ".approx.ftz.f32 %0, %0;" : "+f"(x));       \
        return x;                                           \
    }
#elif defined(TILE_AMD)
#define TILE_APPROXIMATION(name, ptx, amd, portable) \
    TILE_DEVICE f32 name(f32 x) { return __builtin_amdgcn_##amd(x); }
#else
#define TILE_APPROXIMATION(name, ptx, amd, portable)                                    \
    TILE_DEVICE f32 name(f32 x) {                                                       \
        const auto flush = [](f32 y) { return math::abs(y) < 0x1p-126f ? y * 0 : y; };  \
        return flush(portable(flush(x)));                                               \
    }
#endif

namespace tile::fast {

TILE_APPROXIMATION(exp2, "ex2", exp2f, __builtin_exp2f)
TILE_APPROXIMATION(flushing_log2, "lg2", logf, __builtin_log2f)
TILE_APPROXIMATION(flushing_recip, "rcp", rcpf, math::recip)
TILE_APPROXIMATION(flushing_rsqrt, "rsqrt", rsqf, math::rsqrt)

// This near a function's zero, the approximations' absolute error is too large a share, and a short series takes over.
constexpr f32 NEAR_ZERO = 0.08f;

TILE_DEVICE bool is_subnormal(f32 x) { return math::abs(x) < 0x1p-126f; }

TILE_DEVICE f32 exp(f32 x) { return exp2(x * 1.442695041f); }

TILE_DEVICE f32 rsqrt(f32 x) {
    const f32 root = flushing_rsqrt(is_subnormal(x) ? x * 0x1p24f : x);
    return is_subnormal(x) ? root * 0x1p12f : root;
}

// `ln(x) * factor`, given also `excess`: x - 1, as exactly as it is known.
TILE_DEVICE f32 logarithm(f32 x, f32 excess, f64 factor) {
    const f32 bits = flushing_log2(is_subnormal(x) ? x * 0x1p24f : x);
    const f32 far = (is_subnormal(x) ? bits - 24 : bits) * f32(factor * 0.6931471805599453);
    const f32 near = excess * math::polynomial(excess, factor, factor / -2, factor / 3, factor / -4);
    return math::abs(excess) < NEAR_ZERO ? near : far;
}

TILE_DEVICE f32 ln(f32 x) { return logarithm(x, x - 1, 1); }
TILE_DEVICE f32 log2(f32 x) { return logarithm(x, x - 1, 1.4426950408889634); }
TILE_DEVICE f32 log10(f32 x) { return logarithm(x, x - 1, 0.4342944819032518); }
TILE_DEVICE f32 ln_1p(f32 x) { return logarithm(1 + x, x, 1); }

TILE_DEVICE f32 recip(f32 x) {
    const f32 scale = math::abs(x) < 1 ? 0x1p24f : 0.25f;
    return flushing_recip(x * scale) * scale;
}

// The hardware's tanh promises only 11 bits. Hopper's was tried on every f32, and keeps 16.4.
TILE_DEVICE f32 tanh(f32 x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
#else
    const f32 far = math::mul_add(flushing_recip(exp2(x * 2.885390082f) + 1), -2, 1);
    return math::abs(x) < NEAR_ZERO ? x * math::polynomial(x * x, 1, -1.0 / 3) : far;
#endif
}

// A minimax fit of log2(erfc(a)) / a, within 2⁻²⁰ of erf. It keeps falling, so large arguments need no clamp.
TILE_DEVICE f32 erf(f32 x) {
    const f32 a = math::abs(x);
    const f32 slope = math::polynomial(a, -1.6279082, -0.9183765, -0.14893696, 0.029797269, -0.0029961006);
    const f32 far = math::copysign(1 - exp2(a * slope), x);
    return a < NEAR_ZERO ? x * math::polynomial(x * x, 1.1283791671, -0.3761263890) : far;
}

}  // namespace tile::fast
