"""Signatures as text, and whether a later one accepts every call that an earlier one did."""

import ast
import enum
import inspect
from inspect import Parameter

import reftorch

OPAQUE = "..."  # a default that callers can't spell, such as a private marker
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Source(str):
    """A default as source text, which a signature prints without quotes."""

    def __repr__(self):
        return str(self)


def as_text(function, is_method=False):
    """The signature without its annotations. A method's first parameter is left out."""
    parameters = list(inspect.signature(function).parameters.values())
    if is_method and parameters and parameters[0].kind in POSITIONAL:
        del parameters[0]
    bare = [Parameter(p.name, p.kind, default=_spelled(p.default)) for p in parameters]
    return str(inspect.Signature(bare))


def _spelled(default):
    if default is Parameter.empty:
        return default
    if isinstance(default, (reftorch.dtype, reftorch.memory_format, reftorch.layout)):
        return Source(default)
    if isinstance(default, enum.Enum):
        return Source(f"{type(default).__name__}.{default.name}")
    if default is None or isinstance(default, (int, float, str, tuple, list, dict)):
        return Source(repr(default))
    return Source(getattr(default, "__name__", OPAQUE))


def _parsed(text):
    """The parameters of a signature's text, with their defaults as text too."""
    function = ast.parse(f"def function{text}: pass").body[0]
    arguments = function.args
    arguments.defaults = [_quoted(node) for node in arguments.defaults]
    arguments.kw_defaults = [node and _quoted(node) for node in arguments.kw_defaults]
    return list(inspect.signature(eval(f"lambda {ast.unparse(arguments)}: 0")).parameters.values())


def _quoted(node):
    return ast.Constant(ast.unparse(node))


def breaks(earlier, later):
    """Why calls written for the `earlier` signature could fail, or mean something else, `later`."""
    old, new = _parsed(earlier), _parsed(later)
    problems, matched = [], set()
    for position, parameter in enumerate(old):
        heir = _heir(parameter, position, new)
        if heir is None:
            problems.append(f"{parameter.name} is gone, or is passed in another way")
            continue
        matched.add(heir.name)
        if not _keeps_default(parameter, heir):
            problems.append(f"{parameter.name} has lost its default, {parameter.default}")
    for parameter in new:
        is_optional = parameter.default is not Parameter.empty or parameter.kind in VARIADIC
        if parameter.name not in matched and not is_optional:
            problems.append(f"{parameter.name} is new, and has no default")
    return problems


def _heir(parameter, position, new):
    """The one among the `new` parameters that receives whatever `parameter` did, or None."""
    in_place = new[position] if position < len(new) else None
    match parameter.kind:
        case Parameter.POSITIONAL_ONLY:
            return in_place if in_place and in_place.kind in POSITIONAL else None
        case Parameter.POSITIONAL_OR_KEYWORD:
            is_same = in_place and (in_place.name, in_place.kind) == (
                parameter.name,
                parameter.kind,
            )
            return in_place if is_same else None
        case Parameter.VAR_POSITIONAL:
            return in_place if in_place and in_place.kind is parameter.kind else None
        case Parameter.KEYWORD_ONLY:
            return next((p for p in new if p.name == parameter.name and p.kind in BY_NAME), None)
        case Parameter.VAR_KEYWORD:
            return next((p for p in new if p.kind is parameter.kind), None)


def _keeps_default(parameter, heir):
    if parameter.default == OPAQUE:
        return heir.default is not Parameter.empty
    return parameter.default in (Parameter.empty, heir.default)
