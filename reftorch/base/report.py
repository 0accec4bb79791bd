"""The parts of an error's message, which are filled in as the exception propagates.

The code that raises knows what is wrong. The function that the user called adds the operands as
they were passed, and what might fix them. The module around that adds where in the model it is.
"""

from dataclasses import dataclass, field


@dataclass
class Report:
    kind: str  # the function of `errors` that made it
    headline: str
    facts: list[str] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)  # hints in terms of those operands
    place: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        hints = [f"hint: {hint}" for hint in (*self.advice, *self.hints)]
        return "\n  ".join([self.headline, *self.operands, *self.facts, *self.place, *hints])

    def show_in(self, error: BaseException) -> None:
        vars(error)["_report"] = self
        error.args = (str(self),)


def report_of(error: BaseException) -> Report | None:
    """None for an error that is not one of ours, such as one from the user's own code."""
    return vars(error).get("_report")
