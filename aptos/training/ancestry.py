"""Keeping a run's validation images away from what its teacher and its starting run trained on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from aptos.data.sets import Sample
from aptos.imaging.fingerprint import as_words
from aptos.runs.card import Ensemble, Run
from aptos.runs.scores import read_scores
from aptos.runs.seen import TRAINING, Seen, holds, role_of

NO_MODEL = -1


@dataclass(frozen=True)
class Ancestor:
    """`holders` gives, for each group that the run has met, the folds that held its images out.

    It is empty if the run trained on none of the new run's images, and so has no say in the split.
    """

    run: Run
    holders: dict[int, set[int]]

    def allows(self, group: int, fold: int) -> bool:
        """Whether the group was kept from every model that this fold learns from."""
        models = {fold % len(ensemble.models) for ensemble in self.run.ensembles}
        return group not in self.holders or (self.holders[group] == models and len(models) == 1)

    def models_for(self, fold: int) -> list[Ensemble]:
        """Each ensemble, cut down to the one model that goes with this fold."""
        return [
            replace(ensemble, models=(ensemble.models[fold % len(ensemble.models)],))
            for ensemble in self.run.ensembles
        ]

    def passed_on(self, held_out: Sequence[bytes]) -> Seen:
        """What the new run sees through this one: all but the images that it was kept from."""
        own = as_words(b"".join(held_out))
        return {
            role: prints[[not holds(own, one.tobytes()) for one in prints]]
            for role, prints in self.run.seen.items()
        }


def meet(run: Run, samples: Sequence[Sample]) -> Ancestor:
    roles = [role_of(run.seen, sample.photograph.fingerprint) for sample in samples]
    if TRAINING not in roles:
        return Ancestor(run, {})
    held = {}
    if run.folder.validation.exists():  # A shared grader does not say which model saw what.
        table = read_scores(run.folder)
        table = table[table["seen_in"] != TRAINING]
        held = dict(zip(table["sha256"], table["fold"], strict=True))
    holders = defaultdict(set)
    for sample, role in zip(samples, roles, strict=True):
        if role:
            fold = held.get(sample.photograph.sha256, NO_MODEL) if role == TRAINING else 0
            holders[sample.group].add(fold)
    return Ancestor(run, dict(holders))


def share_fold(group: int, fold: int, folds: int, ancestors: Sequence[Ancestor]) -> int:
    """The fold for a group that chance put in `fold`. From `folds` on, a fold only trains."""
    if not any(group in ancestor.holders for ancestor in ancestors):
        return fold
    allowed = [each for each in range(folds) if all(one.allows(group, each) for one in ancestors)]
    if fold in allowed:
        return fold
    return allowed[fold % len(allowed)] if allowed else folds
