"""Places whole columns of keys."""
