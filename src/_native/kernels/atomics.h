/* Counters and pointers that threads share with no lock. MSVC has no <stdatomic.h> by default. */
#ifndef KP_ATOMICS_H
#define KP_ATOMICS_H

#include <stdint.h>

#ifdef _MSC_VER
#include <windows.h>
#define KP_THREAD_LOCAL __declspec(thread)
#define KP_EXPORT __declspec(dllexport)
static inline int64_t kp_add(int64_t *counter, int64_t by) { return InterlockedAdd64(counter, by); }
static inline int64_t kp_read(int64_t *counter) { return ReadAcquire64(counter); }
static inline void kp_write(int64_t *counter, int64_t value) { InterlockedExchange64(counter, value); }
static inline int64_t kp_glance(int64_t *counter) { return ReadNoFence64(counter); }
static inline void kp_jot(int64_t *counter, int64_t value) { WriteNoFence64(counter, value); }
static inline void *kp_follow(void **pointer) { return ReadPointerAcquire(pointer); }
static inline void kp_point(void **pointer, void *at) { InterlockedExchangePointer(pointer, at); }
#else
#define KP_THREAD_LOCAL __thread
#ifdef _WIN32
#define KP_EXPORT __declspec(dllexport)
#else
#define KP_EXPORT __attribute__((visibility("default")))
#endif
/* Returns the new value. */
static inline int64_t kp_add(int64_t *counter, int64_t by) {
    return __atomic_add_fetch(counter, by, __ATOMIC_SEQ_CST);
}
static inline int64_t kp_read(int64_t *counter) { return __atomic_load_n(counter, __ATOMIC_SEQ_CST); }
static inline void kp_write(int64_t *counter, int64_t value) { __atomic_store_n(counter, value, __ATOMIC_SEQ_CST); }
/* These two order nothing. */
static inline int64_t kp_glance(int64_t *counter) { return __atomic_load_n(counter, __ATOMIC_RELAXED); }
static inline void kp_jot(int64_t *counter, int64_t value) { __atomic_store_n(counter, value, __ATOMIC_RELAXED); }
static inline void *kp_follow(void **pointer) { return __atomic_load_n(pointer, __ATOMIC_SEQ_CST); }
static inline void kp_point(void **pointer, void *at) { __atomic_store_n(pointer, at, __ATOMIC_SEQ_CST); }
#endif

#endif
