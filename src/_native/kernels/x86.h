/* Only marked functions are compiled for AVX2 or AVX-512, and called after a check, so the build runs anywhere. */
#ifndef KP_X86_H
#define KP_X86_H

#if defined(__x86_64__) || defined(_M_X64)
#define KP_X86
#include <immintrin.h>

#ifdef _MSC_VER
#include <intrin.h>
#define KP_FOR(features)
#define KP_OP static __forceinline

/* Whether the processor has these bits in leaf 7's EBX and ECX, and the system saves these registers. */
static inline int kp_x86_has(unsigned ebx, unsigned ecx, unsigned registers) {
    int basic[4], extended[4];
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    int is_saved = basic[2] >> 27 & 1 && (_xgetbv(0) & registers) == registers;
    return is_saved && (extended[1] & ebx) == ebx && (extended[2] & ecx) == ecx;
}
static inline int kp_has_avx2(void) { return kp_x86_has(0x28, 0, 0x06); }
static inline int kp_has_avx512(void) { return kp_x86_has(0xc0030028, 0x40, 0xe6); }
#else
#define KP_FOR(features) __attribute__((target(features)))
#define KP_OP KP_TARGET static inline __attribute__((always_inline))

static inline int kp_has_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi"); }
/* The earlier processors with AVX-512, which lack VBMI2, slow their clock for every thread on the core. */
static inline int kp_has_avx512(void) {
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi2");
}
#endif
#endif

#endif
