"""The evaluation report: one HTML file that needs nothing else."""

import base64
import io
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from aptos.base.files import StrPath
from aptos.base.grades import ENDPOINTS
from aptos.base.outputs import claim_file
from aptos.base.work import hearing_warnings, in_threads
from aptos.data.images import find_images
from aptos.data.names import NameIndex
from aptos.evaluation.evaluate import Evaluation
from aptos.evaluation.summary import graded, referrals
from aptos.imaging.decode import decode, read_bytes
from aptos.imaging.pixels import NotFundusError, UnreadableError
from aptos.imaging.preprocess import load
from aptos.reports import tables
from aptos.reports.figures import draw_figures
from aptos.reports.pages import as_jpeg, shrunk, write_page
from aptos.runs.card import read_run

WORST = 12
# The longer side of a photograph, which the page can enlarge.
PHOTOGRAPH = 1400


def publish(
    evaluation: Evaluation,
    report: Path | None = None,
    figures: Path | None = None,
    images: StrPath | None = None,
    model: StrPath | None = None,
) -> None:
    """Write the report, the plots as files, or both. `model` adds a run's learning curves."""
    with hearing_warnings() as heard:
        drawn = draw_figures(evaluation, read_run(model) if model else None)
    evaluation = replace(evaluation, heard=[*evaluation.heard, *heard])
    with ExitStack() as stack:  # Every output is claimed before the first is written.
        page = report and stack.enter_context(claim_file(report, "an evaluation report", ".html"))
        plots = [
            (figure, stack.enter_context(claim_file(figures / f"{name}{suffix}", "a plot", suffix)))
            for name, figure in drawn.items()
            for suffix in (".pdf", ".png")
            if figures
        ]
        if page:
            with page() as draft:
                write_report(evaluation, draft, drawn, images)
        for figure, writer in plots:
            with writer() as draft:
                figure.savefig(draft, dpi=300)


def write_report(
    evaluation: Evaluation,
    out: Path,
    figures: Mapping[str, Figure],
    images: StrPath | Mapping[str, Path] | None = None,
    note: str = "",
) -> None:
    """`images`, a folder or a path for each name, lets the worst disagreements be shown."""
    if images is not None and not isinstance(images, Mapping):
        images = {file.name: file.path for file in find_images([images])}
    write_page(
        out,
        "report.html",
        title=evaluation.title,
        note=note,
        oedema=bool(evaluation.summary.get("oedema")),
        warning=tables.warning(evaluation.summary),
        headline=tables.headline(evaluation.summary),
        cautions=list(filter(None, [tables.missed_target(evaluation.summary), *evaluation.heard])),
        accounting=tables.accounting(evaluation),
        sections=tables.sections(evaluation.summary),
        figures={figure.axes[0].get_title(): _svg(figure) for figure in figures.values()},
        worst=_worst(evaluation, images),
        grades=tables.GRADE_LABELS,
        has_images=images is not None,
    )


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _svg(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg")
    return _address("svg+xml", buffer.getvalue())


def _worst(evaluation: Evaluation, images: Mapping[str, Path] | None) -> list[dict[Any, Any]]:
    """Severe eyes that were cleared, then other missed referrals, then the widest gaps."""
    rows = graded(evaluation.cases.table)
    should, were = referrals(rows)
    rows = rows.assign(
        missed=should & ~were,
        missed_severe=should & ~were & (rows["truth"] >= ENDPOINTS["vision_threatening"]),
        gap=(rows["grade"] - rows["truth"]).abs(),
        too_low=rows["grade"] < rows["truth"],
        distance=(rows["score" if "score" in rows else "grade"] - rows["truth"]).abs(),
    )
    order = ["missed_severe", "missed", "gap", "too_low", "distance"]
    rows = rows[(rows["gap"] > 0) | rows["missed"]].sort_values(order, ascending=False)
    # However many referrals were missed, some room is left for the other kinds of mistake.
    room = max(2 * WORST // 3, rows["missed_severe"].sum(), WORST - (~rows["missed"]).sum())
    worst = pd.concat([rows[rows["missed"]][:room], rows[~rows["missed"]]])[:WORST]
    index, paths = NameIndex(list(images or ())), list((images or {}).values())

    def with_picture(row: dict[Any, Any]) -> dict[Any, Any]:
        name, sha256 = (row.get(f"worst_{key}", row[key]) for key in ("image", "sha256"))
        found = [paths[at] for at in index.find(name)] if name else []
        picture, why = _picture(found, sha256) if images is not None else ("", "")
        return row | {"picture": picture, "why": why}

    return list(in_threads(with_picture, worst.to_dict("records")))


def _picture(paths: list[Path], sha256: str) -> tuple[str, str]:
    """The photograph's address or none, and what there is to say about that."""
    if not paths:
        return "", "No file of this name was found."
    if sha256 and not (paths := [one for one in paths if load(one)[1] == sha256][:1]):
        return "", "The file of this name is not the photograph that was graded."
    if len(paths) > 1:
        return "", "Several files have this name."
    try:
        pixels = decode(read_bytes(paths[0]), PHOTOGRAPH / 2).pixels
    except (UnreadableError, NotFundusError):
        return "", "The file cannot be read."
    unchecked = "" if sha256 else "Found by name alone: the predictions have no `sha256`."
    return _address("jpeg", as_jpeg(shrunk(pixels, PHOTOGRAPH))), unchecked
