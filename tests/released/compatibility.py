"""Tells additions to an interface from changes that would break its users."""

import ast


def breaking_changes(released, current):
    broken = [
        f"{name} was {old}, and is {current.get(name, 'gone')}"
        for name, old in released.items()
        if name not in current or not _is_compatible(old, current[name])
    ]
    return broken + [
        f"{name} is new, and required"
        for name, new in current.items()
        if name not in released and name.partition(":")[0] in released and new.endswith("required")
    ]


def _is_compatible(old, new):
    if old.startswith("(") and new.startswith("("):
        return _takes_the_same_calls(
            *(ast.parse(f"def f{e}: ...").body[0].args for e in (old, new))
        )
    return old == new or (old.endswith("required") and new.startswith(old.removesuffix("required")))


def _takes_the_same_calls(old, new):
    before, now = _parameters(old), _parameters(new)
    positional, now_positional = ([e.arg for e in a.posonlyargs + a.args] for a in (old, new))
    return (
        now_positional[: len(positional)] == positional
        and len(new.posonlyargs) <= len(old.posonlyargs)
        and (not old.vararg or (new.vararg and now_positional == positional))
        and (not old.kwarg or new.kwarg)
        and all(name in now and each in (None, now[name]) for name, each in before.items())
        and all(each is not None for name, each in now.items() if name not in before)
    )


def _parameters(arguments):
    """The text of each one's default, or None if it is required."""
    positional = arguments.posonlyargs + arguments.args
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    pairs = zip(positional + arguments.kwonlyargs, defaults + arguments.kw_defaults, strict=True)
    return {each.arg: default and ast.unparse(default) for each, default in pairs}
