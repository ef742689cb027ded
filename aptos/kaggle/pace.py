"""Finishing inside Kaggle's time limit, by doing less for each image if need be."""

import math
import time
from collections.abc import Callable

from aptos.base.work import cores, say
from aptos.inference.grader import Grader

HIDDEN_IMAGES = 13_000
# The hidden set's cameras differ from the visible ones, so a tenth of the time stays in reserve.
USABLE = 0.9
# The fewest images from which the pace is judged.
WINDOW = 100


class Pacer:
    """Told how many images are done, it reports the pace and, when late, gives a lighter grader."""

    def __init__(
        self, grader: Grader, hours: float, started: float, clock: Callable[[], float] = time.time
    ) -> None:
        self.grader, self.hours, self.clock = grader, hours, clock
        self.deadline = started + USABLE * 3600 * hours
        self.began = self.marked = clock()
        # Results come in rounds, a batch from each core, so only whole rounds are timed.
        self.round = cores() * grader.batch_size
        self.window = math.ceil(WINDOW / self.round) * self.round
        self.mark = self.round  # The first pays for starting the models.
        self.reported = 0

    def __call__(self, done: int, total: int) -> Grader:
        now = self.clock()
        if done == self.mark:
            self.marked = now
        if done == total:
            self._report(done, total, (now - self.began) / total)
        elif done == self.mark + self.window:
            each = (now - self.marked) / self.window
            self.mark, self.marked = done, now
            late = now + each * (total - done) > self.deadline
            if late or done >= 2 * self.reported:
                self._report(done, total, each)
            if late:
                self.grader, dropped = self.grader.lighter()
                say(f"The time limit is at risk. {dropped}")
                self.mark += self.round  # The next has begun with the heavier grader.
        return self.grader

    def _report(self, done: int, total: int, each: float) -> None:
        self.reported = done
        say(
            f"{done:,} of {total:,} images, at {each:.3f} s each. A hidden set of "
            f"{HIDDEN_IMAGES:,} would take {each * HIDDEN_IMAGES / 3600:.2f} "
            f"of the {self.hours:g} hours."
        )
