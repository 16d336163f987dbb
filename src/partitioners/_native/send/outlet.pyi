from partitioners._native.send.link import Link

class Outlet:
    def __init__(
        self, link: Link, wrapper: type | None, *, has_default_callback: bool, only_errors: bool
    ) -> None: ...
    @property
    def link(self) -> Link: ...
