"""Writing the folders that the Kaggle client uploads. Nothing here uploads or reads credentials."""

import json
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import aptos
from aptos.base.errors import InputError
from aptos.base.files import copy_file, write_json, write_text
from aptos.base.outputs import claim_folder
from aptos.config import Config, dump_config
from aptos.kaggle import notebooks
from aptos.kaggle.config_check import check_training_config
from aptos.kaggle.runtime import MANIFEST
from aptos.kaggle.slugs import NO_OWNER, Slugs
from aptos.models.published import cached_weights
from aptos.runs.card import Run
from aptos.runs.folder import RunFolder

FORMAT = 1
DATASET, KERNEL, TRAIN_KERNEL = "dataset", "kernel", "train-kernel"
NOTEBOOK, METADATA = "notebook.ipynb", "kernel-metadata.json"


def write_bundle(runs: Sequence[Run], out: Path, config: Config, names: Slugs = Slugs()) -> None:
    """`config` is what the training notebook will train. An earlier bundle in `out` is replaced."""
    check_training_config(config, names.competition)
    if any(run.folder.path.resolve().is_relative_to(out.resolve()) for run in runs):
        raise InputError(f"{out} holds a run that is being bundled. Choose another --out.")
    with (
        claim_folder(out, "kaggle") as outputs,
        tempfile.TemporaryDirectory(dir=out, prefix=".") as temporary,
    ):
        draft = Path(temporary)
        has_backbone = _write_dataset(runs, draft / DATASET, config, names)
        _write_kernel(
            draft / KERNEL, "submit", notebooks.ABOUT_SUBMIT, notebooks.SUBMIT, names, False
        )
        _write_kernel(
            draft / TRAIN_KERNEL,
            "train",
            notebooks.ABOUT_TRAIN,
            notebooks.TRAIN,
            names,
            not has_backbone,
        )
        files = [path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()]
        for name in files:
            outputs.check(name)
        for name in files:
            with outputs.writing(name) as target:
                shutil.copyfile(draft / name, target)
        outputs.keep_only(files)


def _write_dataset(runs: Sequence[Run], folder: Path, config: Config, names: Slugs) -> bool:
    """Returns whether the weights that training starts from went in."""
    shutil.copytree(
        Path(aptos.__file__).parent, folder / "aptos", ignore=shutil.ignore_patterns("__pycache__")
    )
    graders = [f"graders/{number}" for number in range(len(runs))]
    for run, name in zip(runs, graders, strict=True):
        # Only what grading needs: the split and the reports name and show the user's images.
        copy = RunFolder(folder / name)
        for model in run.models():
            model.checked_weights()  # Kaggle runs these, not the export.
            model.copied_to(copy, model.name)
        copy_file(run.folder.seen, copy.seen)
        write_json(copy.card, run.card())
    backbone = Path(config.weights) if config.weights else cached_weights(config.model.backbone)
    if backbone:
        ending = ".weights.h5" if backbone.name.endswith(".weights.h5") else backbone.suffix
        shutil.copyfile(backbone, folder / f"backbone{ending or '.safetensors'}")
    write_text(folder / "train.yaml", dump_config(config.model_copy(update={"weights": None})))
    write_json(
        folder / MANIFEST, {"format": FORMAT, "competition": names.competition, "graders": graders}
    )
    metadata = {
        "title": names.slug,
        "id": f"{names.owner}/{names.slug}",
        "licenses": [{"name": "other"}],
    }
    write_json(folder / "dataset-metadata.json", metadata)
    return bool(backbone or config.start_from)


def _write_kernel(
    folder: Path, job: str, about: str, call: str, names: Slugs, internet: bool
) -> None:
    write_json(folder / NOTEBOOK, notebooks.notebook(about, call, names.slug))
    metadata = {
        "id": f"{names.owner}/{names.slug}-{job}",
        "title": f"{names.slug}-{job}",
        "code_file": NOTEBOOK,
        "language": "python",
        "kernel_type": "notebook",
        "is_private": True,
        "enable_gpu": True,
        "enable_internet": internet,  # Left out, this would mean true.
        "dataset_sources": [f"{names.owner}/{names.slug}"],
        "competition_sources": [names.competition],
        "kernel_sources": [],
    }
    write_json(folder / METADATA, metadata)


def needs_internet(out: Path) -> bool:
    """Whether the bundle's training notebook must download its backbone."""
    return bool(json.loads((out / TRAIN_KERNEL / METADATA).read_bytes())["enable_internet"])


def commands(out: Path, names: Slugs, has_graders: bool) -> str:
    """The Kaggle client's commands for this bundle, ready to paste into a shell."""
    quote = '"{}"'.format if sys.platform == "win32" else shlex.quote
    dataset, kernel, training = (
        quote(str(out.absolute() / part)) for part in (DATASET, KERNEL, TRAIN_KERNEL)
    )
    notebook = f"{names.owner}/{names.slug}"
    upload = [
        "# Upload the private dataset. Later times: replace `create` with `version -m update`.",
        f"kaggle datasets create -p {dataset} --dir-mode zip",
        f"kaggle datasets status {notebook}",
    ]
    submit = [
        "# Once it is ready, run the notebook. Once that is complete, submit the version that ran.",
        f"kaggle kernels push -p {kernel}",
        f"kaggle kernels status {notebook}-submit",
        f"kaggle competitions submit {names.competition} -k {notebook}-submit -v 1 "
        "-f submission.csv -m aptos",
    ]
    train = [
        "# To train on Kaggle's GPU, and fetch the run when it is complete:",
        f"kaggle kernels push -p {training}",
        f"kaggle kernels output {notebook}-train -p runs/from-kaggle",
    ]
    notes = []
    if names.owner == NO_OWNER:
        notes.append("# First make the bundle again with --owner and your Kaggle username.")
    if needs_internet(out):
        train.append("# That notebook has the internet on, to download its backbone.")
    return "\n".join(notes + upload + submit * has_graders + train)
