"""`train`: plan, fit, score, calibrate, export, report. Each stage reads the last one's files."""

import math
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from aptos.base.errors import InputError, JobError, NotLearnedError
from aptos.base.files import StrPath, as_paths, write_csv
from aptos.base.outputs import locked
from aptos.base.quiet import import_keras
from aptos.base.work import hearing_warnings, say, warn
from aptos.calibration.decide import decide
from aptos.config import Config, load_config
from aptos.data.columns import Columns
from aptos.evaluation.evaluate import Evaluation
from aptos.inference.engines import require_keras
from aptos.reports.validation import report_run
from aptos.runs.card import read_run
from aptos.runs.folder import RunFolder
from aptos.runs.migrations import begun_in_format_1
from aptos.runs.record import adopt_replacement, claim_run, read_record
from aptos.runs.scores import read_scores
from aptos.training.plan import Plan, draft_plan
from aptos.training.start import start_run
from aptos.training.stored_split import select_split
from aptos.training.unseen import COLUMNS as UNSEEN_COLUMNS
from aptos.training.unseen import grade_left_out, leave_each_out


def train(
    labels: StrPath | Sequence[StrPath],
    images: StrPath | Sequence[StrPath],
    out: StrPath,
    config: Config | None = None,
    columns: Columns = Columns(),
    overwrite: bool = False,
    hours: float = math.inf,
) -> Evaluation:
    """Train a grader into `out`, or resume the unfinished run there. Returns its validation."""
    deadline, config = time.time() + 3600 * hours, config or load_config()
    require_keras("Training")
    if config.weights and not Path(config.weights).is_file():
        raise InputError(f"weights must name a file. Received: {config.weights}")
    earlier = as_paths([each for each in (config.start_from, config.teacher) if each])
    with claim_run(Path(out), overwrite, earlier) as home, hearing_warnings() as heard:
        format_1 = begun_in_format_1(home) and not overwrite
        draft = draft_plan(as_paths(labels), as_paths(images), config, columns, format_1)
        plan = select_split(draft, home, overwrite)
        parts = leave_each_out(plan)

        # Keras takes seconds to load, so all that can be refused without it comes first.
        import_keras()
        from aptos.training.devices import find_devices
        from aptos.training.export import can_export
        from aptos.training.replicas import keep_operations_on_one_core, suits_halves

        if suits_halves(config.batch_size):
            keep_operations_on_one_core()
        say(f"Device: {(device := str(find_devices(config.mixed_precision)))}")
        folder = _fit_and_decide(plan, start_run(plan, home, device, overwrite), deadline)
        unseen = []
        for number, part in enumerate(parts, start=1):
            say(f"Training without {part.name}, {number} of {len(parts)}.")
            # It resumes unless an upgrade has changed which images it must leave out.
            without = start_run(part.plan, folder.without(number), device, overwrite=True)
            try:
                unseen += grade_left_out(part, _fit_and_decide(part.plan, without, deadline))
            except NotLearnedError:
                warn(f"Without {part.name} the model learns nothing, so that row is left out.")
        if plan.config.unseen:
            write_csv(folder.unseen, UNSEEN_COLUMNS, unseen)
        if can_export():
            _export(folder, home)
        else:
            say(f"No ONNX export here. Run `aptos export {out}` with the `train` extra.")
        paths = {sample.entry.name: sample.entry.path for sample, _ in plan.labelled}
        return _close(folder, home, paths, heard)


def _fit_and_decide(plan: Plan, folder: RunFolder, deadline: float) -> RunFolder:
    from aptos.training.fit import fit_models
    from aptos.training.score import fitted_ensemble, score_held_out

    fit_models(plan, folder, deadline)
    say("Scoring the held-out images.")
    score_held_out(folder)
    sensitivity = plan.config.referral_sensitivity
    oedema = plan.start.run.decision.oedema if plan.start else None
    decide(folder, [[fitted_ensemble(folder)]], [read_scores(folder)], sensitivity, oedema)
    return folder


def finish_run(run: StrPath) -> None:
    """`export`: write a run's ONNX files, and do whatever a failed export left undone."""
    home = RunFolder(Path(run))
    folder = home.replacement if home.replacement.card.exists() else home
    if read_run(folder.path).folder != folder:
        raise InputError("The starter comes exported.")
    require_keras("The export")
    with locked(home.record, home.path):
        asked = (read_record(folder) or {}).get("config", {}).get("unseen")
        if asked and not folder.unseen.exists():
            raise InputError(f"The run {run} is unfinished. Repeat its `aptos train` command.")
        if folder != home:
            say(f"Finishing the run that was to take the place of {run}.")
        _export(folder, home)
        if folder != home or not folder.finished:
            _close(folder, home)


def _export(folder: RunFolder, home: RunFolder) -> None:
    import_keras()
    from aptos.training.export import export_run

    say("Exporting to ONNX.")
    try:
        export_run(read_run(folder.path))
    except InputError:
        raise
    except Exception as error:  # The converter's errors have no common class.
        raise JobError(
            f"The export failed: {error}\nThe models are safe. `aptos export {home.path}` "
            "finishes the run."
        ) from error


def _close(
    folder: RunFolder,
    home: RunFolder,
    images: Mapping[str, Path] | None = None,
    heard: Sequence[str] = (),
) -> Evaluation:
    evaluation = report_run(folder, images, heard)
    if folder != home:
        adopt_replacement(home)
    else:
        shutil.rmtree(folder.progress)
    return evaluation
