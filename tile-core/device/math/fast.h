// f32 functions on the hardware's approximations, which flush subnormal operands and results to zero.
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
TILE_APPROXIMATION(log2, "lg2", logf, __builtin_log2f)
TILE_APPROXIMATION(recip, "rcp", rcpf, math::recip)
TILE_APPROXIMATION(rsqrt, "rsqrt", rsqf, math::rsqrt)
TILE_APPROXIMATION(sqrt, "sqrt", sqrtf, math::sqrt)

TILE_DEVICE f32 exp(f32 x) { return exp2(x * 1.442695041f); }
TILE_DEVICE f32 ln(f32 x) { return log2(x) * 0.693147181f; }
TILE_DEVICE f32 log10(f32 x) { return log2(x) * 0.301029996f; }
TILE_DEVICE f32 ln_1p(f32 x) { return ln(1 + x); }

// The scale keeps the divisor and its reciprocal normal. Only two multiplications depend on `a`.
TILE_DEVICE f32 div(f32 a, f32 b) {
    const f32 scale = math::abs(b) < 0x1p-100f ? 0x1p24f : 0.25f;
    return a * scale * recip(b * scale);
}

// The hardware's tanh keeps only 11 bits.
TILE_DEVICE f32 tanh(f32 x) { return math::mul_add(recip(exp2(x * 2.885390082f) + 1), -2, 1); }

// A minimax fit of log2(erfc(a)) / a, within 2⁻²⁰ of erf. It keeps falling, so large arguments need no clamp.
TILE_DEVICE f32 erf(f32 x) {
    const f32 a = math::abs(x);
    const f32 slope = math::polynomial(a, -1.6279082, -0.9183765, -0.14893696, 0.029797269, -0.0029961006);
    return math::copysign(1 - exp2(a * slope), x);
}

}  // namespace tile::fast
