"""`aptos evaluate`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click import Choice, argument, option

from aptos.cli.options import (
    PATH,
    as_json,
    column_options,
    path,
    source,
)


@click.command()
@argument("files", type=PATH, nargs=-1, required=True, metavar="PREDICTIONS LABELS...")
@as_json
@option(
    "--table",
    type=Choice(["text", "csv", "markdown", "latex"], case_sensitive=False),
    help="Print one table, with a row for each file. [default: text, for several pairs]",
)
@option(
    "--level",
    type=Choice(["image", "eye", "patient"]),
    help="What counts as one case. [default: the finest that the files allow]",
)
@option("--sensitivity", type=float, help="The sensitivity aimed at. [default: the predictions']")
@path("--report", "HTML", "Also write a report.")
@source("--images", "DIR", "Show the worst disagreements in --report.")
@source("--model", "RUN", "Add this run's learning curves to --report or --figures.")
@path("--figures", "DIR", "Save the plots as PDF and PNG.")
@option("--by", metavar="COLUMN", multiple=True, help="Break the results down by a label column.")
@path("--compare", "CSV", "Other predictions, for a paired comparison. Repeatable.", multiple=True)
@option("--prediction-column", metavar="NAME", help="The column of predicted grades.")
@column_options
def evaluate(
    files: Sequence[Path],
    as_json: bool,
    table: str | None,
    level: Any,
    sensitivity: float | None,
    report: Path | None,
    images: Path | None,
    model: Path | None,
    figures: Path | None,
    by: Sequence[str],
    compare: Sequence[Path],
    prediction_column: str | None,
    **columns: Any,
) -> None:
    """Measure any model's predictions against labels.

    PREDICTIONS needs an `image` and a `grade` column. Give several pairs of PREDICTIONS and LABELS
    for one table of models and sets, in which those with the same LABELS are compared.
    """
    if len(files) % 2:
        raise click.UsageError("Give the files in pairs: PREDICTIONS LABELS.")
    pairs = list(zip(files[::2], files[1::2], strict=True))
    if len(pairs) > 1 and compare:
        raise click.UsageError("With several pairs, give each file of --compare as a pair too.")
    detail_options = {"--report": report, "--figures": figures, "--by": by}
    detail_options |= {"--images": images, "--model": model}
    if (len(pairs) > 1 or table) and (
        given := [name for name, value in detail_options.items() if value]
    ):
        raise click.UsageError(
            f"{' and '.join(given)} cannot be used with --table or with several pairs of files. "
            "Evaluate one pair at a time, without --table."
        )
    if table and as_json:
        raise click.UsageError("--json and --table are two output formats. Give one of them.")
    if images and not report:
        raise click.UsageError("--images adds photographs to the report, so it needs --report.")
    if model and not (report or figures):
        raise click.UsageError(
            "--model adds a run's learning curves to the plots, so it needs --report or --figures. "
            "To evaluate that run, first grade the images with `aptos predict --model`."
        )
    from aptos.data.columns import Columns
    from aptos.evaluation.evaluate import evaluate
    from aptos.evaluation.summary import FORMAT
    from aptos.reports.tables import describe

    options = Columns(**columns), prediction_column, level, sensitivity
    predictions, labels = pairs[0]
    if len(pairs) > 1 or table:
        from aptos.evaluation.league import league
        from aptos.reports.league import cautions, format_league

        entries = league([*pairs, *((other, labels) for other in compare)], *options)
        if as_json or table == "csv":
            for caution in cautions(entries):
                click.echo(caution, err=True)
        if as_json:
            print(json.dumps({"format": FORMAT, "entries": entries}, indent=2))
        else:
            print(format_league(entries, table or "text"))
        return
    evaluation = evaluate(predictions, labels, by, compare, *options)
    if report or figures:
        from aptos.reports.report import publish

        publish(evaluation, report, figures, images or (labels if labels.is_dir() else None), model)
    print(json.dumps(evaluation.summary, indent=2) if as_json else describe(evaluation))
