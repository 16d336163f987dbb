/* Guards a few instructions of a partitioner's state, with or without the GIL. Zero is unlocked. */
#ifndef KP_SPINLOCK_H
#define KP_SPINLOCK_H

#ifdef _WIN32
#include <windows.h>
typedef volatile LONG kp_spinlock;
static inline void kp_lock(kp_spinlock *lock) {
    while (InterlockedExchange(lock, 1))
        SwitchToThread();
}
static inline void kp_unlock(kp_spinlock *lock) { InterlockedExchange(lock, 0); }
#else
#include <sched.h>
typedef int kp_spinlock;
static inline void kp_lock(kp_spinlock *lock) {
    while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE))
        sched_yield();
}
static inline void kp_unlock(kp_spinlock *lock) { __atomic_store_n(lock, 0, __ATOMIC_RELEASE); }
#endif

#endif
