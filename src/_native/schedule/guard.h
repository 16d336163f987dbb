/* A mutex where there is no GIL. With one, nothing that it guards runs Python code, so that is enough. */
#ifndef KP_GUARD_H
#define KP_GUARD_H

#include <Python.h>

#ifdef Py_GIL_DISABLED
typedef PyMutex kp_guard;
static inline void kp_enter(kp_guard *guard) { PyMutex_Lock(guard); }
static inline void kp_leave(kp_guard *guard) { PyMutex_Unlock(guard); }
#else
typedef char kp_guard;
static inline void kp_enter(kp_guard *guard) { (void)guard; }
static inline void kp_leave(kp_guard *guard) { (void)guard; }
#endif

#endif
