"""Keys for the benchmarks, the same on every run."""

import random
import uuid


def uuid_keys(count):
    """36-byte keys."""
    generator = random.Random(36)
    return [str(uuid.UUID(int=generator.getrandbits(128))).encode() for _ in range(count)]
