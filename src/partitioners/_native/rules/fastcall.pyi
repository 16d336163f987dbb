from typing import Any

from partitioners._native.rules.rule import Rule

def method_for(strategy: type[Rule]) -> Any: ...
