"""The consumer's per-record path."""
