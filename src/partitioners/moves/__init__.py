"""What keeps a key's order when it moves to another partition. Nothing here does I/O or reads a clock."""
