"""The root's verdict at each check of a gossip method: go on, stop, or take a smaller step."""

import math
from dataclasses import dataclass

from gradmesh_core.methods.recipes import Plan
from gradmesh_core.protocol.records import State

GO, BETTER, SLOWER, BACK = "go", "better", "slower", "back"  # any other verdict is a final status
MOST_RETREATS = 40
FIRST_FORECAST = 4_000  # iterations


@dataclass(frozen=True)
class Watch:
    """It remembers, in the root's state, the first objective and the best objective and error so far."""

    plan: Plan
    automatic: bool  # whether the step is ours to change
    may_give_up: bool  # whether the budget is ours too
    lam: float
    scale: float

    def verdict(self, s: State, objective: float, gradient: float, disagreement: float, motion: float) -> str:
        """`motion` is how far the last iteration moved the nodes."""
        error, plan = max(gradient / self.scale, disagreement), self.plan
        last = s.k >= plan.iterations
        if "first" not in s:
            s.first, s.best_objective, s.retreats = objective, objective, -1
            self._afresh(s)
        rise = (objective - s.first) / (abs(s.first) + 1e-9 * self.scale)
        retreats = self.automatic and not last and s.k > 0 and s.retreats < MOST_RETREATS
        # The user's step may come down again before the end; the average of local fits need never be good.
        strict = (self.automatic or last) and plan.update != "local"
        if not math.isfinite(objective + error) or rise > (1 if strict else 1e6):
            if not retreats:
                return "diverged"
            self._afresh(s)
            return BACK
        if error < plan.tol:
            return "converged"

        # What a healthy run drives to zero: with no tracking, only its motion.
        unrest = error if plan.exact else motion
        lull, better = self._lull(s, objective, unrest), objective < s.best_objective
        s.best_objective = min(objective, s.best_objective)
        # A bounded loss does not blow up under too large a step; it swings for ever.
        swings = not plan.noisy and not better
        if swings and retreats and s.idle >= 2 and lull > 4:
            self._afresh(s)
            return SLOWER
        if swings and s.idle >= 5 and lull > 25 and (last or plan.tol):
            if (rise > 0 and plan.exact) or motion > plan.eps**0.4:
                return "diverged"
            if plan.exact and plan.tol:  # rounding keeps it from the accuracy asked for
                return "not_converged"
        if last and plan.exact and self._relapsed(s, objective, error) and motion > plan.eps**0.4:
            return "diverged"
        if last:
            return "completed" if plan.tol == 0 or not plan.exact else "not_converged"
        if plan.exact and plan.tol and self.may_give_up and self._hopeless(s):
            return "not_converged"
        return BETTER if better else GO

    def _afresh(self, s: State) -> None:
        """With a new step, the old records of the error no longer count."""
        s.best_error, s.idle_since, s.idle, s.retreats, s.mark = None, s.k, 0, s.retreats + 1, None

    def _lull(self, s: State, objective: float, error: float) -> float:
        """The time since the last record, in units of the run's memory: a shorter lull proves nothing.

        News needs about 1/(1 − λ) iterations to cross the network, and momentum 1/(1 − β) to fade.
        """
        if s.k == 0:
            return 0.0
        record = s.best_error is None or error < (1 - 1e-4) * s.best_error
        if record:
            s.best_error = error
        settled = error < 1e4 * self.plan.eps  # rounding sets no more records
        if record or settled or objective < s.best_objective - 1e-7 * abs(s.best_objective):
            s.idle_since, s.idle = s.k, 0
        else:
            s.idle += 1
        return (s.k - s.idle_since) / self._memory(s)

    def _memory(self, s: State) -> float:
        return max(10, self.plan.epoch, 1 / (1 - self.lam), 1 / (1 - s.momentum))

    def _relapsed(self, s: State, objective: float, error: float) -> bool:
        """Whether a long run has given back a tenth of its gain. A swing can set records at rare checks."""
        lost = objective - s.best_objective > (s.first - s.best_objective) / 10 > 0
        return lost and error > (s.best_error or math.inf) and s.k > 25 * self._memory(s)

    def _hopeless(self, s: State) -> bool:
        """Whether the pace of the run's latest half would need over twice the budget to reach `tol`."""
        if s.k < FIRST_FORECAST / 2 or (s.mark and s.k < 2 * s.mark[0]):
            return False
        mark, s.mark = s.mark, [s.k, s.best_error]
        if mark is None:
            return False
        pace = math.log(mark[1] / s.best_error) / (s.k - mark[0])
        return pace * (2 * self.plan.iterations - s.k) < math.log(s.best_error / self.plan.tol)
