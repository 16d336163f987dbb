from partitioners._native.layout import Layout

class Loads(Layout):
    def __init__(self, partitions: int) -> None: ...
