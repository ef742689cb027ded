"""`calibrate`: a new grader from old weights, for another camera or for a blend of runs."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from aptos.base.errors import InputError
from aptos.base.files import StrPath, as_paths
from aptos.base.work import hearing_warnings, warn
from aptos.calibration.decide import decide
from aptos.calibration.held_out import (
    read_own_predictions,
    restrict_to_shared_images,
    score_local,
    stored_scores,
)
from aptos.calibration.selection import Selection, describe_selection, select_candidate
from aptos.data.columns import Columns
from aptos.data.sets import find_entries
from aptos.evaluation.evaluate import Evaluation
from aptos.evaluation.summary import measure
from aptos.evaluation.thresholds import too_few
from aptos.reports.tables import as_text, subgroups
from aptos.reports.validation import report_run
from aptos.runs.card import Ensemble, Run, read_run, read_runs
from aptos.runs.decision import blend, check_sensitivity
from aptos.runs.folder import RunFolder, model_name
from aptos.runs.looks import write_looks
from aptos.runs.record import adopt_replacement, begin_run, claim_run
from aptos.runs.scores import write_scores
from aptos.runs.seen import as_seen, merged, write_seen


@dataclass(frozen=True)
class Calibration:
    """`before` holds each run's figures on the images that `after` has cross-fitted ones for.

    With several runs, `selection` says what was chosen. A run that was left out has share 0.
    """

    before: dict[str, dict[str, Any]]
    after: Evaluation
    run: Run
    shares: list[float]
    selection: Selection | None = None


def calibrate(
    labels: StrPath | Sequence[StrPath] = (),
    images: StrPath | Sequence[StrPath] = (),
    *,
    models: StrPath | Sequence[StrPath] = (),
    out: StrPath,
    sensitivity: float | None = None,
    columns: Columns = Columns(),
    overwrite: bool = False,
) -> Calibration:
    """Fit a decision, and a blend's shares, to the labels or else to the runs' held-out scores."""
    runs = read_runs(as_paths(models))
    if images and not labels:
        raise InputError("The images need their labels: aptos calibrate LABELS --images DIR")
    if not labels and any(astuple(columns)):
        raise InputError(
            "--corrections, --name-pattern, --ungradable and the column options need LABELS. "
            "Without it, the runs' stored labels are used unchanged."
        )
    if sensitivity is None:
        sensitivity = fmean(run.decision.sensitivity for run in runs)
    check_sensitivity(sensitivity)
    with (
        claim_run(Path(out), overwrite, [run.folder.path for run in runs]) as home,
        hearing_warnings() as heard,
    ):
        if home.progress.exists() and not overwrite:
            raise InputError(f"{out} holds an unfinished run. Choose another --out.")
        entries = find_entries(as_paths(labels), as_paths(images), columns) if labels else []
        if labels:
            tables, local = score_local(runs, entries, columns.name_pattern)
        else:
            tables, local = stored_scores(runs), []
        tables = restrict_to_shared_images(tables)
        scored = tables[0].dropna(subset="score")
        if problem := too_few(scored["truth"].to_numpy(), scored["group"].to_numpy()):
            raise InputError(f"The labels are too few to calibrate on. {problem}")
        own_predictions = [
            read_own_predictions(run, table) for run, table in zip(runs, tables, strict=True)
        ]
        selection, retained, indices = None, None, tuple(range(len(runs)))
        if len(runs) > 1:
            selection = select_candidate(runs, tables, own_predictions, sensitivity)
            retained, indices = selection.chosen.retained, selection.chosen.run_indices
        selected = [runs[index] for index in indices]
        folder = home.replacement  # Nothing reaches `out` until all of it is made.
        begin_run(folder, {"calibrated_from": [run.content_hash() for run in selected]})
        own = as_seen([], [one.fingerprint for one in local])
        write_seen(folder.seen, merged(own, *(run.seen for run in selected)))
        write_looks(folder, local, [] if labels else [run.folder for run in selected])
        oedema = blend([run.decision for run in selected]).oedema
        if not oedema and any(run.decision.oedema for run in runs):
            warn(f"The chosen run {selected[0].name} does not detect oedema, unlike one left out.")
        sources, selected_tables = _copy_models(selected, folder), [tables[i] for i in indices]
        write_scores(
            folder, decide(folder, sources, selected_tables, sensitivity, oedema, retained)
        )
        notes = [*heard, describe_selection(selection)] if selection else heard
        after = report_run(folder, {entry.name: entry.path for entry in entries} or None, notes)
        adopt_replacement(home)
    before = {
        run.name: measure(own.assign(grade=own["grade"].where(table["score"].notna())), brief=True)
        for run, own, table in zip(runs, own_predictions, tables, strict=True)
    }
    ensembles = iter((new := read_run(out)).ensembles)
    shares = [
        sum(next(ensembles).share for _ in run.ensembles) if index in indices else 0.0
        for index, run in enumerate(runs)
    ]
    return Calibration(before, after, new, shares, selection)


def describe_calibration(calibration: Calibration) -> str:
    rows = {f"before: {name}": figures for name, figures in calibration.before.items()}
    section = subgroups("Calibration", rows | {"after, cross-fitted": calibration.after.summary})
    decision = calibration.run.decision
    note = (
        f"Grades 1 to 4 begin at scores of {_listed(decision.thresholds)}. "
        f"Referral begins at {decision.referral:.2f}, for sensitivity {decision.sensitivity:g}."
    )
    if calibration.selection:
        note += f"\nShares in the blend, in the order above: {_listed(calibration.shares)}."
        note += f"\n{describe_selection(calibration.selection)}"
    return as_text(replace(section, note=note))


def _listed(numbers: Sequence[float]) -> str:
    return ", ".join(f"{number:.2f}" for number in numbers)


def _copy_models(runs: Sequence[Run], folder: RunFolder) -> list[list[Ensemble]]:
    sources: list[list[Ensemble]] = []
    for run in runs:
        sources.append([])
        for ensemble in run.ensembles:
            prefix = f"run{sum(map(len, sources)) + 1}-"
            models = tuple(
                model.copied_to(folder, prefix + model_name(fold))
                for fold, model in enumerate(ensemble.models)
            )
            sources[-1].append(replace(ensemble, models=models))
    return sources
