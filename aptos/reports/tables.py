"""An evaluation as sentences and tables, worded once for the terminal and for the page."""

from dataclasses import dataclass, replace
from typing import Any

from aptos.base.errors import some
from aptos.base.grades import ENDPOINTS, GRADE_NAMES, GRADES
from aptos.evaluation.evaluate import Evaluation

Summary = dict[str, Any]
RATES = {
    "auc": "AUC",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "ppv": "PPV",
    "npv": "NPV",
}
BRIEF = ("auc", "sensitivity", "specificity")
GRADE_LABELS = [f"{grade} {name}" for grade, name in enumerate(GRADE_NAMES)]


@dataclass(frozen=True)
class Section:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def figure(values: Summary, key: str, sign: str = "") -> str:
    """A figure, with its interval if it has one."""
    if values[key] is None:
        return "n/a"
    low, high = values.get(f"{key}_interval", (None, None))
    # Resamples that all agree, as they do on one image, say nothing about how sure the figure is.
    interval = "" if low == high else f" ({low:{sign}.3f} to {high:{sign}.3f})"
    return f"{values[key]:{sign}.3f}{interval}"


def headline(summary: Summary) -> Section:
    """The three figures that people ask for first, by image, by eye and by patient."""
    levels = {f"{summary['level']}s": summary}
    levels |= {key: summary[key] for key in ("eyes", "patients") if summary[key]}
    rows = [
        [f"{found['n']:,} {name}", figure(found, "kappa")]
        + [figure(found["referable"], key) for key in BRIEF[1:]]
        for name, found in levels.items()
    ]
    note = "Sensitivity and specificity are for referral. Brackets hold 95% intervals."
    if summary["not_graded"]:
        note += f" {summary['not_graded']:,} {summary['level']}s were not graded, and are left out."
    return Section("", ["", "kappa", *BRIEF[1:]], rows, note)


def missed_target(summary: Summary) -> str:
    target, found = summary["target_sensitivity"], summary["referable"]
    if target is None or found["sensitivity"] is None or found["sensitivity"] >= target:
        return ""
    chance = found["sensitivity_interval"][1] >= target
    return (
        f"The sensitivity aimed at was {target:g}, and it was missed: {found['sensitivity']:.3f}. "
        + ("The gap could be chance." if chance else "`aptos calibrate` refits the referral point.")
    )


def warning(summary: Summary) -> str:
    """What must be said before any figure, if the grader had met these images."""
    if not (seen := summary["seen"]):
        return ""
    parts = {"training": "were in the grader's training set", "validation": "set its thresholds"}
    found = " and ".join(f"{seen[role]:,} {text}" for role, text in parts.items() if seen[role])
    without, units = seen["without"], f"{summary['level']}s"
    rest = f"Without them, kappa is {figure(without, 'kappa')} on {without['n']:,} {units}."
    return (
        f"Of these {units}, {found}, so the figures below flatter it. "
        f"{rest if without['n'] else 'No unseen image is left to measure it on.'}"
    )


def accounting(evaluation: Evaluation) -> list[str]:
    summary, cases = evaluation.summary, evaluation.cases

    def counted(names: list[str], what: str) -> str:
        return f"{len(names):,} {what}" + (f" ({some(names, 3)})" if names else "")

    return [
        f"{summary['n']:,} {summary['level']}s graded and labelled",
        counted(cases.table["image"][cases.table["grade"].isna()].tolist(), "not graded"),
        counted(cases.without_label, "predictions match no label"),
        counted([one.image for one in cases.without_prediction], "labels match no prediction"),
        f"{summary['labelled_ungradable']:,} labelled ungradable",
    ]


def sections(summary: Summary) -> list[Section]:
    found, units = (
        [_agreement(summary), _grades(summary), _screening(summary)],
        summary["level"] + "s",
    )
    found[1:1] = [_comparison(each, units) for each in summary["comparisons"]]
    if summary["seen"] and summary["seen"]["without"]["n"]:
        found.insert(
            0, subgroups("The unseen alone", {"unseen": summary["seen"]["without"]}, units)
        )
    if unseen := summary.get("unseen"):
        note = "Each row is graded by a run, and by thresholds, that were made without it."
        found.append(replace(subgroups("Each as if unseen", unseen), note=note))
    return found + [
        subgroups(f"By {name}", groups, units) for name, groups in summary["by"].items()
    ]


def _agreement(summary: Summary) -> Section:
    names = {
        "kappa": "quadratic kappa",
        "kappa_diseased": "kappa among diseased eyes",
        "accuracy": "accuracy",
    }
    rows = [[name, figure(summary, key)] for key, name in names.items()]
    if calibration := summary["calibration"]:
        rows += [
            ["Brier score of p_referable", figure(calibration, "brier")],
            ["expected calibration error", figure(calibration, "ece")],
        ]
    unit = (
        f"{summary['level']}s"
        if summary["groups"] == summary["n"]
        else "patients or groups of duplicates"
    )
    return Section(
        "Agreement",
        [],
        rows,
        f"Intervals come from resampling {summary['groups']:,} {unit}.",
    )


def _grades(summary: Summary) -> Section:
    rows = [
        [GRADE_LABELS[grade], *(f"{count:,}" for count in summary["confusion"][grade])]
        + [figure(summary["per_grade"][str(grade)], key) for key in ("recall", "precision")]
        for grade in GRADES
    ]
    header = ["true grade", *(f"as {grade}" for grade in GRADES), "recall", "precision"]
    return Section("Confusion matrix", header, rows)


def _screening(summary: Summary) -> Section:
    header = ["", *(f"{name.replace('_', '-')} ({lowest}+)" for name, lowest in ENDPOINTS.items())]
    rows = [
        [title, *(figure(summary[name], key) for name in ENDPOINTS)] for key, title in RATES.items()
    ]
    note = "Referable follows the `refer` column where there is one; the others follow the grade."
    if oedema := summary.get("oedema"):
        header.append("oedema")
        rows = [[*row, figure(oedema, key)] for row, key in zip(rows, RATES, strict=True)]
        note += (
            f" Oedema is known for {oedema['n']:,} {summary['level']}s, and "
            f"{oedema['positive']:,} have it. They count as referable at any grade, in all but "
            "the AUC."
        )
    if summary["not_graded"]:
        everyone = summary["referable_with_not_graded"]
        note += (
            f" With those that were not graded counted as referred, sensitivity is "
            f"{figure(everyone, 'sensitivity')} and specificity {figure(everyone, 'specificity')}."
        )
    return Section("Finding disease", header, rows, note)


def subgroups(title: str, groups: dict[str, Summary], units: str = "images") -> Section:
    rows = [
        [name, f"{group['n']:,}", f"{group['not_graded']:,}", figure(group, "kappa")]
        + [figure(group["referable"], key) for key in BRIEF]
        for name, group in groups.items()
    ]
    return Section(
        title,
        ["", units, "not graded", "kappa", "referable AUC", "sensitivity", "specificity"],
        rows,
    )


def _comparison(comparison: Summary, units: str) -> Section:
    gap = comparison["difference"]
    rows = [[key, figure(gap, key, "+")] for key in ("kappa", "accuracy")]
    rows += [[f"referable {RATES[key]}", figure(gap["referable"], key, "+")] for key in BRIEF]
    note = (
        f"Paired, on the {comparison['n']:,} {units} that both graded: kappa "
        f"{figure(comparison, 'kappa')} against {figure(comparison, 'other_kappa')}."
    )
    if comparison["seen"]:
        note += f" One grader or both had seen {comparison['seen']:,} of them."
    return Section(f"These predictions minus those in {comparison['file']}", [], rows, note)


def describe(evaluation: Evaluation) -> str:
    """The evaluation for a terminal."""
    summary = evaluation.summary
    blocks = [warning(summary), as_text(headline(summary)), missed_target(summary)]
    blocks.append("\n".join(accounting(evaluation)))
    return "\n\n".join(filter(None, [*blocks, *map(as_text, sections(evaluation.summary))]))


def as_text(section: Section) -> str:
    rows = [section.header, *section.rows] if section.header else section.rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join(filter(None, [section.title, *table, section.note]))
