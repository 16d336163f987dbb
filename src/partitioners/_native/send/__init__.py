"""The Producer's per-record path."""
