"""The pieces of a module's `repr`."""

from collections.abc import Sequence


def outline(name: str, extra: str, children: Sequence[tuple[str, str]]) -> str:
    """`name(extra)` on one line, or with each labelled child indented on lines of its own."""
    entries = [*extra.splitlines(), *[f"({label}): {text}" for label, text in children]]
    if len(entries) <= 1 and not children:
        return f"{name}({''.join(entries)})"
    body = "\n".join(entries).replace("\n", "\n  ")
    return f"{name}(\n  {body}\n)"


def settings(module: object, *names: str) -> str:
    """Attributes, spelt as keyword arguments."""
    return ", ".join(f"{name}={getattr(module, name)}" for name in names)
