"""Random starting points that no seed or fork repeats. `secrets` has the same, but loads OpenSSL."""

import os


def randbits(bits: int) -> int:
    return int.from_bytes(os.urandom(-(-bits // 8))) >> (-bits % 8)
