from partitioners._native.rules.layout import Layout

class Loads(Layout):
    def __init__(self, partitions: int) -> None: ...
