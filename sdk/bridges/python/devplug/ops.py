"""Every built-in operator, as a devplug.Operator. ops.pyi has their signatures."""

from . import _operator

__all__ = [name for name in _operator.operators() if "." not in name]


# Nothing else may be defined here: operators have names such as `sum`, `max` and `all`.
def __getattr__(name: str) -> _operator.Operator:
    if name not in __all__:
        raise AttributeError(f"devplug has no operator {name!r}")
    found = globals()[name] = _operator.Operator(name)
    return found


def __dir__() -> list[str]:
    return __all__
