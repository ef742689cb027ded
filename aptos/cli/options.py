"""The options that several commands share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
from click import Choice, argument, option

Command = Callable[..., None]
Decorator = Callable[[Command], Command]
PATH = click.Path(path_type=Path, readable=False)


def _once(context: click.Context, parameter: click.Parameter, values: Sequence[Path]) -> Any:
    if len(values) > 1:
        raise click.BadParameter(f"It can be given only once. Received: {len(values)} times")
    return values[0] if values else None


def source(name: str, kind: str, help: str, **more: Any) -> Decorator:
    """One input. A second is refused, where click would drop the first without a word."""
    return path(name, kind, help, multiple=True, callback=_once, **more)


def path(name: str, kind: str, help: str, **more: Any) -> Decorator:
    return option(name, type=PATH, metavar=kind, help=help, **more)


def flag(*names: str, help: str) -> Decorator:
    return option(*names, is_flag=True, help=help)


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def config_options(default: str) -> Decorator:
    return together(
        option(
            "--config",
            metavar="NAME_OR_FILE",
            default=default,
            help="A shipped config, such as finetune, gpu or demo, or a YAML file.",
        ),
        option(
            "--set",
            "overrides",
            metavar="KEY=VALUE",
            multiple=True,
            help="Change one config value.",
        ),
    )


def _check_name_pattern(
    context: click.Context, parameter: click.Parameter, pattern: str | None
) -> str | None:
    if pattern is not None:
        from aptos.data.name_patterns import compile_name_pattern

        compile_name_pattern(pattern)
    return pattern


name_pattern_option = option(
    "--name-pattern",
    metavar="PATTERN",
    callback=_check_name_pattern,
    help="How file names give the patient, eye and date, as in '{patient}_{date}_*_{eye}_*'.",
)
as_json = flag("--json", "as_json", help="Print one JSON object.")
image_column = option("--image-column", "image", metavar="NAME", help="The column of image ids.")
column_options = together(
    image_column,
    option("--grade-column", "grade", metavar="NAME", help="The column of grades."),
    option("--patient-column", "patient", metavar="NAME", help="The column of patient ids."),
    option("--oedema-column", "oedema", metavar="NAME", help="The column of oedema labels."),
    name_pattern_option,
    option("--ungradable", metavar="VALUE", help="A grade that means ungradable."),
    path(
        "--corrections",
        "TABLE",
        "Labels that win over LABELS, as from the review page. Repeatable.",
        multiple=True,
    ),
    option(
        "--corrections-column",
        "corrections_grade",
        metavar="NAME",
        help="The column of grades in the corrections.",
    ),
)
labelled_sets = together(
    argument("labels", type=PATH, nargs=-1, required=True),
    path("--images", "DIR", "The images. Repeat it for each label file.", multiple=True),
)
models = path(
    "--model", "RUN", "A run folder. Repeat it to blend runs. [default: starter]", multiple=True
)
sensitivity = option(
    "--sensitivity", type=float, help="The share of referable eyes to refer. [default: the run's]"
)
grader_options = together(
    models,
    option("--flips", type=int, help="Views of each image: 1, 2 or 4. [default: the run's]"),
    flag("--every-pass", help="Run every model and view, even far from a threshold."),
    option("--engine", type=Choice(["onnx", "keras"]), default="onnx", help="keras can use a GPU."),
)


overwrite = flag("--overwrite", help="Replace the run in --out, once the new one is whole.")
