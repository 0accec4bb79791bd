"""The results of a run, for the terminal, as JSON and as Markdown."""

import collections
import json
import textwrap
from dataclasses import asdict, dataclass, field

from reftorch.base import dtypes
from reftorch_conformance.known import Known

# From best to worst. A cell of the table shows the worst of its tests.
MARKS = {"passed": "ok", "known": "known", "blocked": "blocked", "failed": "FAIL"}
OTHER = "other"  # the column for tests that have no one dtype


@dataclass
class Result:
    test: str
    operator: str
    dtype: str
    status: str = "passed"
    reason: str = ""  # why it is known, or what blocks it
    script: str = ""


@dataclass
class Report:
    backend: str
    description: str
    profile: str
    seed: int
    known: list[Known] = field(default_factory=list)
    departures: dict[str, str] = field(default_factory=dict)  # those that the backend declares
    results: list[Result] = field(default_factory=list)
    seconds: float = 0.0
    complete: bool = False  # whether every selected test ran

    def having(self, status: str) -> list[Result]:
        return [result for result in self.results if result.status == status]

    def now_passing(self) -> list[Known]:
        """The known failures whose tests ran, and all passed."""
        statuses = [{r.status for r in self.results if x.covers(r.test)} for x in self.known]
        return [entry for entry, found in zip(self.known, statuses) if found == {"passed"}]

    @property
    def conforms(self) -> bool:
        return self.complete and not self.having("failed") and not self.now_passing()

    def table(self) -> dict[str, dict[str, str]]:
        table: dict[str, dict[str, str]] = collections.defaultdict(dict)
        for result in sorted(self.results, key=lambda r: list(MARKS).index(r.status)):
            table[result.operator][result.dtype] = result.status
        return dict(sorted(table.items()))

    def verdict(self) -> str:
        counts = ", ".join(f"{len(self.having(s))} {s}" for s in MARKS if self.having(s))
        verb = "conforms" if self.conforms else "does not conform"
        how = f"profile {self.profile}, seed {self.seed}, {self.seconds:.0f} s"
        return f"{self.backend} ({self.description}) {verb}: {counts or 'no tests ran'}; {how}"

    def notes(self) -> list[str]:
        declared = [f"declared departure, {name}: {how}" for name, how in self.departures.items()]
        stale = [x.pattern for x in self.now_passing()]
        return declared + [f"{x} now passes: remove it from the known failures" for x in stale]

    def _rows(self) -> list[list[str]]:
        used = {result.dtype for result in self.results}
        columns = [name for name in (*dtypes.BY_NAME, OTHER) if name in used]
        rows = [
            [operator, *[MARKS.get(row.get(column, ""), "-") for column in columns]]
            for operator, row in self.table().items()
        ]
        return [["operator", *columns], *rows]

    def as_text(self) -> str:
        """Operators with the same row share a line, so that the table fits a screen."""
        header, *rows = self._rows()
        groups = collections.defaultdict(list)
        for operator, *marks in rows:
            groups[tuple(marks)].append(operator)
        lines = [_columns(header[1:]) + "operators"]
        for cells, names in sorted(groups.items(), key=lambda group: -len(group[1])):
            clean = set(cells) <= {"ok", "-"}
            listed = textwrap.shorten(" ".join(names), 36 if clean else 72, placeholder=" ...")
            count = f" ({len(names)})" if listed.endswith("...") else ""
            lines.append(_columns(list(cells)) + listed + count)
        return "\n".join([*lines, "", *self.notes(), self.verdict()])

    def as_json(self) -> str:
        about = ("backend", "description", "profile", "seed", "seconds", "conforms", "departures")
        content = {
            **{name: getattr(self, name) for name in about},
            "counts": {status: len(self.having(status)) for status in MARKS},
            "table": self.table(),
            "findings": [asdict(result) for result in self.results if result.status != "passed"],
            "now_passing": [entry.pattern for entry in self.now_passing()],
        }
        return json.dumps(content, indent=1) + "\n"

    def as_markdown(self) -> str:
        header, *rows = self._rows()
        lines = ["# Conformance", "", _plain(self.verdict()), ""]
        lines += [f"- {_plain(note)}" for note in self.notes()]
        lines += [
            f"- `{r.test}` is known to fail: {_plain(r.reason)}" for r in self.having("known")
        ]
        for result in self.having("failed"):
            lines += ["", f"## `{result.test}`", "", "```python", result.script.rstrip(), "```"]
        lines += ["", "## Operators", "", f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
        lines += [f"| `{operator}` | {' | '.join(marks)} |" for operator, *marks in rows]
        return "\n".join(lines) + "\n"


def _columns(cells: list[str]) -> str:
    return "".join(f"{cell:9}" for cell in cells)


def _plain(text: str) -> str:
    """Text that Markdown shows as it is."""
    return "".join(f"\\{c}" if c in "\\`*_[]<>|&" else c for c in text)
