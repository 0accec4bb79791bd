"""The Markdown page that `reftorch report` writes."""

from pathlib import Path
from typing import Any, NamedTuple

from reftorch.cli import bench


class Section(NamedTuple):
    text: str
    problem: str = ""  # what it found to be wrong
    gap: str = ""  # what it could not find out


class Page:
    """It is written anew at each change, so that a crash or a Ctrl-C loses nothing."""

    def __init__(self, path: Path, title: str) -> None:
        self._path, self._title = path, title
        self._sections: dict[str, Section] = {}

    def set(self, title: str, section: Section) -> None:
        self._sections[title] = section
        self._write("Unfinished: the report is still running, or was stopped.")

    def finish(self) -> str:
        """Write the verdict, and return it."""
        problems = [section.problem for section in self._sections.values() if section.problem]
        gaps = [section.gap for section in self._sections.values() if section.gap]
        if problems:
            verdict = f"Fails: {'; '.join(problems + gaps)}."
        elif gaps:
            verdict = f"Incomplete: {'; '.join(gaps)}."
        else:
            verdict = "Passes: nothing that ran differs from what it should give."
        self._write(verdict)
        return verdict

    def _write(self, verdict: str) -> None:
        parts = [f"## {title}\n\n{each.text.strip()}\n" for title, each in self._sections.items()]
        self._path.write_text(
            "\n".join([f"# {self._title}\n", f"**{verdict}**\n", *parts]), "utf-8"
        )


def timings(rows: list[dict[str, Any]]) -> str:
    headings = ["Workload", "reftorch ms", "Peer", "Peer ms", "Ratio (range)", "Same results"]
    return table([*headings, "reftorch MiB", "Peer MiB"], [_timing(row) for row in rows])


def _timing(row: dict[str, Any]) -> list[str]:
    peer = f"{row['peer']} on {row.get('peer_device', 'cpu')}"
    start = [row["workload"], f"{row['ms']:.4g}", peer]
    peaks = [bench.mebibytes(row, key) for key in ("peak_mib", "peer_peak_mib")]
    if "ratio" not in row:
        return [*start, "not installed", "", "", *peaks]
    ratio = "{:.2f} ({:.2f} to {:.2f})".format(row["ratio"], *row["range"])
    same = {True: "yes", False: "**no**", None: "not compared"}[row["agrees"]]
    return [*start, f"{row['peer_ms']:.4g}", ratio, same, *peaks]


def table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def quoted(output: str) -> str:
    """The end of a program's output, as a code block."""
    return "\n".join(f"    {line}" for line in output.splitlines()[-30:])
