"""The one loop that repairs something by trial, and the one cost by which repairs are compared.

`--relax`, hints, the fixes of `check` and `doctor`, conda's relaxing and the repair of imports each
say what their steps are and how to try them. The loop takes steps until nothing is wrong, and then
takes back those that later steps have made needless.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date

# A cost is counted in days: how far a pin would have to move to be as unwelcome.
ANOTHER_PYTHON = 300
CHANGED_LINE = 365
"""Each changed line costs this, and then the days between its old release and its new one."""
SOURCE_BUILD = 600
ANOTHER_MACHINE = 700
"""That of another driver or system."""
WITHOUT_KERNELS = 2 * 365
"""That of `--cpu-ok`, which thus comes before moving a pin by more than a year."""


def cost_of_move(old_day: str | None, new_day: str | None, releases: int) -> int:
    """The cost of changing one line. The count of `releases` decides where dates do not."""
    days = 0
    if old_day and new_day:
        days = abs((date.fromisoformat(new_day) - date.fromisoformat(old_day)).days)
    return CHANGED_LINE + days + releases


class Problem[Step, State](ABC):
    """Something that fails, and the steps that might mend it. A `State` is a trial's result."""

    max_trials = 60
    rivals = 1
    """How many helpful steps are compared before one of them is taken."""
    takes_back = True
    """Whether trials are cheap enough to find out which steps were needless."""

    @abstractmethod
    def attempt(self, steps: Sequence[Step]) -> State:
        """Try all these steps together."""

    @abstractmethod
    def is_solved(self, state: State) -> bool:
        """Whether nothing is wrong any more."""

    @abstractmethod
    def next_steps(self, state: State) -> Iterable[Step]:
        """What might help with a failure, the likeliest first."""

    def is_progress(self, before: State, after: State) -> bool:
        """Whether a step is worth keeping. One that only loosens a demand always is."""
        return True

    def cost(self, state: State) -> int:
        """How much a solved state has changed."""
        return 0

    def is_out_of_time(self) -> bool:
        """Whether the trials have used up what they may."""
        return False


@dataclass(frozen=True)
class Repair[Step, State]:
    """The steps that were taken, and where they led. That may still be a failure."""

    steps: list[Step]
    state: State


def repair[Step, State](problem: Problem[Step, State], start: State) -> Repair[Step, State]:
    """Take steps from `start` until the problem is solved, no step helps, or the trials run out."""
    loop = _Loop(problem)
    best: Repair[Step, State] = Repair([], start)
    while not problem.is_solved(best.state):
        better = loop.step_on(best)
        if better is None:
            return best
        best = better
    return loop.take_back(best, best.steps) if problem.takes_back else best


def fewest_steps[Step, State](
    problem: Problem[Step, State], solved: Repair[Step, State]
) -> Repair[Step, State]:
    """The loop's second half alone, for a caller that starts with every step taken."""
    return _Loop(problem).take_back(solved, solved.steps)


class _Loop[Step, State]:
    def __init__(self, problem: Problem[Step, State]):
        self._problem = problem
        self._trials = 0
        self._useless: list[Step] = []
        self._failed: list[list[Step]] = [[]]

    def _may_go_on(self) -> bool:
        return self._trials < self._problem.max_trials and not self._problem.is_out_of_time()

    def _try(self, steps: list[Step]) -> Repair[Step, State]:
        self._trials += 1
        state = self._problem.attempt(steps)
        if not self._problem.is_solved(state):
            self._failed.append(steps)
        return Repair(steps, state)

    def step_on(self, current: Repair[Step, State]) -> Repair[Step, State] | None:
        """The cheapest step that solves the problem, or else the first that helps."""
        problem = self._problem
        helpful: list[Repair[Step, State]] = []
        for step in problem.next_steps(current.state):
            if step in current.steps or step in self._useless:
                continue
            if not self._may_go_on():
                break
            trial = self._try([*current.steps, step])
            if problem.is_progress(current.state, trial.state):
                helpful.append(trial)
            else:
                self._useless.append(step)
            if len(helpful) == problem.rivals:
                break
        solved = [trial for trial in helpful if problem.is_solved(trial.state)]
        if solved:
            return min(solved, key=lambda trial: problem.cost(trial.state))
        return helpful[0] if helpful else None

    def take_back(self, best: Repair[Step, State], doubtful: list[Step]) -> Repair[Step, State]:
        """Do without as many of some steps as possible: all together, or else by halves."""
        if not doubtful or not self._may_go_on():
            return best
        problem = self._problem
        rest = [step for step in best.steps if step not in doubtful]
        if rest not in self._failed:
            trial = self._try(rest)
            is_solved = problem.is_solved(trial.state)
            if is_solved and problem.cost(trial.state) <= problem.cost(best.state):
                return trial
        if len(doubtful) == 1:
            return best
        middle = len(doubtful) // 2
        best = self.take_back(best, doubtful[:middle])
        return self.take_back(best, doubtful[middle:])
