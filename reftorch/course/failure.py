"""How the exercise command says no."""

import textwrap


class Failure(Exception):
    """Its message is all that the student sees."""


def indented(text: str) -> str:
    return textwrap.indent(text, "    ")


def counter_example(code: str, expected: object, actual: object) -> Failure:
    verdict = f"expected: {expected}\nactual:   {actual}"
    return Failure(f"Not yet. The smallest counter-example found:\n\n{indented(code)}\n\n{verdict}")
