"""The table of several models and sets, for a terminal, a program, a README or a paper."""

import io
import re
from collections.abc import Iterator, Sequence

from aptos.base.files import as_cell, print_cells
from aptos.reports.tables import BRIEF, Section, Summary, as_text, figure, missed_target

FIGURES = ("kappa", "referable AUC", "sensitivity", "specificity")
LATEX = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        **{mark: f"{{{mark}}}" for mark in "[]*"},  # They could pass for a line break's options.
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    }
)


def format_league(entries: Sequence[Summary], form: str = "text") -> str:
    """`form` is text, csv, markdown or latex."""
    if form == "csv":
        return _csv(entries)
    return {"text": as_text, "markdown": _markdown, "latex": _latex}[form](_section(entries))


def cautions(entries: Sequence[Summary]) -> Iterator[str]:
    for entry in entries:
        name, units = entry["predictions"], f"{entry['level']}s"
        if entry["seen"]:
            yield f"The grader behind {name} had seen {entry['seen']:,} of these {units}."
        if entry["without_prediction"]:
            yield f"{name} lacks {entry['without_prediction']:,} rows of {entry['labels']}."
        if missed := missed_target(entry):
            yield f"{name}: {missed}"


def _lines(entries: Sequence[Summary]) -> Iterator[tuple[Summary, Summary, str]]:
    """Each entry with its own figures, then with its differences and what they are from."""
    for entry in entries:
        yield entry, entry, ""
        if comparison := entry["comparison"]:
            yield entry, comparison | comparison["difference"], entry["against"]


def _figures(values: Summary) -> list[tuple[Summary, str]]:
    return [(values, "kappa"), *((values["referable"], key) for key in BRIEF)]


def _section(entries: Sequence[Summary]) -> Section:
    levels = {entry["level"] for entry in entries}
    rows = [
        [
            _one_line(entry["labels"]),
            _one_line(entry["predictions"] + (against and f" minus {against}")),
            f"{values['n']:,}" + (f" {entry['level']}s" if len(levels) > 1 else ""),
            "" if against else f"{entry['not_graded']:,}",
            *(figure(*each, "+" if against else "") for each in _figures(values)),
        ]
        for entry, values, against in _lines(entries)
    ]
    units = f"{min(levels)}s" if len(levels) == 1 else "graded"
    notes = ["Brackets hold 95% intervals, from resampling patients where they are known."]
    if len(rows) > len(entries):
        notes.append("A difference is paired, on the rows that both files graded.")
    note = _one_line(" ".join([*notes, *cautions(entries)]))
    return Section("", ["labels", "predictions", units, "not graded", *FIGURES], rows, note)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _csv(entries: Sequence[Summary]) -> str:
    names = ["labels", "predictions", "minus", "level", "n", "not_graded", "seen"]
    header = [f"{key}{end}" for key in ("kappa", *BRIEF) for end in ("", "_low", "_high")]
    rows: list[list[object]] = [[*names, *header]]
    for entry, values, against in _lines(entries):
        texts = entry["labels"], entry["predictions"], against, entry["level"]
        numbers = [n for of, key in _figures(values) for n in (of[key], *of[f"{key}_interval"])]
        rows.append(
            [as_cell("file", text) for text in texts]
            + [values["n"], values.get("not_graded"), values["seen"]]
            + [number if number is None else round(number, 6) for number in numbers]
        )
    print_cells(file := io.StringIO(), rows)
    return file.getvalue().removesuffix("\n")


def _markdown(section: Section) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)

    rows = [section.header, ["---"] * len(section.header), *section.rows]
    lines = ["| " + " | ".join(map(plain, row)) + " |" for row in rows]
    return "\n".join([*lines, "", plain(section.note)])


def _latex(section: Section) -> str:
    """Each interval stands under its figure, which keeps the table narrow."""

    def line(cells: Sequence[str]) -> str:
        plain = (re.sub(r"(?<!\w)-(?=\d\.)", "$-$", cell.translate(LATEX)) for cell in cells)
        return " & ".join(plain) + r" \\"

    lines = [r"\begin{tabular}{llrrcccc}", r"\hline", line(section.header), r"\hline"]
    for row in section.rows:
        names, minus, other = row[1].rpartition(" minus ") if not row[3] else (row[1], "", "")
        parts = [cell.partition(" ") for cell in row[4:]]
        lines.append(line([row[0], names, *row[2:4], *(part[0] for part in parts)]))
        lines.append(line(["", (minus + other).strip(), "", "", *(part[2] for part in parts)]))
    return "\n".join([*lines, r"\hline", r"\end{tabular}", "", section.note.translate(LATEX)])
