"""Passing the predictions and the labels of an evaluation through the patient resolver."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from aptos.data.groups import join_groups
from aptos.data.labels import Label, Matches
from aptos.data.patient_groups import group_patients
from aptos.data.patient_ids import Identity, IdentitySources, ResolvedIdentity, resolve_identities
from aptos.inference.predictions import IDENTITY_COLUMNS


def assign_identities(
    predictions: pd.DataFrame, matches: Matches, name_pattern: str | None
) -> tuple[pd.DataFrame, list[Label]]:
    """Return `predictions` and `matches.missing` with their resolved patient, eye and visit date.

    A column of the labels takes precedence over the predictions. `group` becomes the bootstrap's
    unit: the images that may show one person, and copies.
    """
    rows = predictions[["image", *IDENTITY_COLUMNS]].to_numpy().tolist()
    stated = {index: label.identity for index, label in matches.found.items()}
    sources = [
        IdentitySources(image, stated.get(index, Identity()), Identity(*recorded))
        for index, (image, *recorded) in enumerate(rows)
    ]
    identities = resolve_identities(sources + _list_sources(matches.missing), name_pattern)
    row_count = len(rows)
    columns = {
        name: [getattr(identity, name) for identity in identities[:row_count]]
        for name in IDENTITY_COLUMNS
    }
    keys = (predictions[name].tolist() for name in ("sha256", "group"))
    groups = join_groups(group_patients(identities)[:row_count], *keys)
    missing = list(map(_apply_identity, matches.missing, identities[row_count:]))
    return predictions.assign(**columns, group=groups), missing


def assign_label_identities(labels: Sequence[Label], name_pattern: str | None) -> list[Label]:
    identities = resolve_identities(_list_sources(labels), name_pattern)
    return list(map(_apply_identity, labels, identities))


def _list_sources(labels: Sequence[Label]) -> list[IdentitySources]:
    return [IdentitySources(label.image, label.identity) for label in labels]


def _apply_identity(label: Label, identity: ResolvedIdentity) -> Label:
    return replace(
        label, patient=identity.patient, eye=identity.eye, visit_date=identity.visit_date
    )
