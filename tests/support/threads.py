import contextlib
import threading


@contextlib.contextmanager
def no_more_threads():
    """The system refuses each new thread, since no address space has room for its stack."""
    usual = threading.stack_size(1 << 60)
    try:
        yield
    finally:
        threading.stack_size(usual)
