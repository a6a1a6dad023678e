"""Simulate an adaptive test, post hoc on real responses or by Monte Carlo."""

from copy import copy
from functools import partial
from typing import Any

import pandas as pd

from catengine.cat.plan import Plan
from catengine.cat.review import Use, review
from catengine.compute.arrays import Floats
from catengine.compute.threads import Progress, silent
from catengine.errors import InputError, expect
from catengine.findings import advice
from catengine.inputs.checks.adaptive import full_forms_of
from catengine.inputs.reading import Reading
from catengine.inputs.responses import Responses, code_responses
from catengine.inputs.table import Table
from catengine.inputs.weights import survey_weights, weighting_note
from catengine.scoring.scores import check_cut_sums
from catengine.simulation.people import Drawn, Replayed
from catengine.simulation.result import Simulation
from catengine.simulation.runner import Runner
from catengine.simulation.tally import Tally, added_up, tally_of
from catengine.spec.arguments import checks_arguments
from catengine.spec.bank import Bank
from catengine.spec.named import BankOrName, ProtocolOrName, as_bank, as_protocol
from catengine.spec.protocol import Normal, Protocol, distribution_of

DEFAULT_N, MAX_N = 10_000, 1_000_000_000
MAX_OCCASIONS = 1000


class Simulator:
    """A simulation that is checked and ready, with its warnings known before it runs."""

    def __init__(
        self,
        bank: Bank,
        protocol: Protocol,
        data: pd.DataFrame | Table | Responses | None = None,
        *,
        n: int | None = None,
        seed: int = 1,
        population: Normal | None = None,
        group: str | None = None,
        weights: str | None = None,
        occasions: int = 1,
        reading: Reading | None = None,
    ) -> None:
        """Check the arguments, which are those of `simulate`, read any data, and review the test."""
        if seed < 0:
            raise InputError(advice("{seed} must be 0 or more."))
        if not 1 <= occasions <= MAX_OCCASIONS:
            raise InputError(advice("{occasions} must be between 1 and ") + f"{MAX_OCCASIONS:,}.")
        if occasions > 1 and data is not None:
            raise InputError(advice("{occasions} needs generated respondents, who answer afresh. Drop the responses."))
        self.bank, self.seed = bank, seed
        self.responses: Responses | None = None
        self.notes: list[str] = []
        self.warnings: list[str] = []
        coded = bank.coded_from(protocol.first_code)
        if data is None:
            plan = Plan(coded.coded_from(reading.first_code if reading else None), protocol, group)
            self.runner = self._generating(plan, DEFAULT_N if n is None else int(n), population, occasions)
        elif n is not None or population is not None:
            raise InputError(
                advice("{n} and the population's mean and SD describe generated respondents. ")
                + "Drop them, or the responses."
            )
        else:
            self.responses = full_forms_of(code_responses(coded, data, reading))
            self.runner = self._replaying(self.responses, protocol, group)
        self._weighted_by = weights
        self._weights: Floats | None = None
        if weights:
            if self.responses is None:
                raise InputError(advice("{weights} names a column, so it needs a file of responses."))
            self._weights = survey_weights(self.responses.sheet, weights, self.responses.levels)
            self.notes.append(weighting_note(weights, self._weights))
        plan = self.runner.plans[0]
        self.notes += coded.scale_note(plan.reporting_scale)
        if protocol.full_form_share:
            self.notes.append(f"The figures include the {100 * protocol.full_form_share:g}% who take the full form.")
        if protocol.pretest_items and bank.pretest:
            self.notes.append("Pretest items are not simulated. They come on top of the items that are counted here.")
        if protocol.select.avoid_repeats and occasions == 1:
            self.notes.append(
                advice("A first test has no items to avoid. To see rotation, give {occasions}.", occasions=7)
            )
        reviewed = review(plan, Use.PATIENTS)
        self.faults: list[str] = [*reviewed.faults, *(self.responses.faults(protocol) if self.responses else ())]
        self.warnings = [*self.faults, *self.warnings, *reviewed.warnings]

    def _generating(self, plan: Plan, n: int, population: Normal | None, occasions: int) -> Runner:
        if not 1 <= n <= MAX_N:
            raise InputError(advice("{n} must be between 1 and ") + f"{MAX_N:,}.")
        if population is not None:
            expect(population, Normal, "Normal(mean=..., sd=...)")
        distribution = population or distribution_of(plan.bank)
        self.notes.append(
            f"{n:,} respondents generated from the model (seed {self.seed}; θ from {distribution.describe()}), "
            f"answers coded from {plan.bank.items[0].codes[0]}."
        )
        if occasions > 1:
            self.notes.append(f"Each is tested on {occasions} occasions, with the same θ. The figures are the last's.")
        return Runner([plan], Drawn(plan, n, self.seed, distribution), occasions)

    def _replaying(self, responses: Responses, protocol: Protocol, group_column: str | None) -> Runner:
        groups = responses.groups(group_column)
        plans = [Plan(responses.bank, protocol, name) for name in groups.names]
        check_cut_sums(responses, plans[0])
        self.notes += [*responses.notes, *groups.notes]
        self.warnings += [*responses.warnings, *groups.warnings]
        member = groups.member if len(plans) > 1 else None
        return Runner(plans, Replayed(responses, self.seed, member, protocol.needs_seed))

    def _tallies(self, span: slice) -> tuple[Tally, ...]:
        """Return a chunk's totals and, with weights, those by the squared weights, which the intervals need."""
        plans, chunk = self.runner.plans, self.runner.run(span)
        if self._weights is None:
            return (tally_of(plans, chunk),)
        return tally_of(plans, chunk, self._weights[span]), tally_of(plans, chunk, self._weights[span] ** 2)

    def _rerun(self, threads: int | None, protocol: Protocol) -> Simulation:
        other = copy(self)
        other.runner = self.runner.under(protocol)
        return other.run(threads)

    def run(self, threads: int | None = None, progress: Progress = silent) -> Simulation:
        """Test everyone, chunk by chunk, and return the totals."""
        runner = self.runner
        totals, *squares = added_up(self._tallies, runner.spans, threads, progress)
        return Simulation(
            self.bank,
            runner,
            totals,
            self.responses,
            self.seed,
            self.notes,
            self.warnings,
            self.faults,
            partial(self._rerun, threads),
            threads,
            self._weighted_by,
            *squares,
        )


@checks_arguments
def simulate(
    bank: BankOrName,
    protocol: ProtocolOrName,
    data: pd.DataFrame | Table | Responses | None = None,
    *,
    n: int | None = None,
    seed: int = 1,
    population: Normal | None = None,
    group: str | None = None,
    weights: str | None = None,
    occasions: int = 1,
    threads: int | None = None,
    progress: Progress = silent,
    reading: Reading | None = None,
    **options: Any,
) -> Simulation:
    """Run an adaptive test on full responses, or on generated ones, and compare it with the full form.

    Parameters
    ----------
    bank : Bank, str or Path
        The item parameters.
    protocol : Protocol, str or Path
        The rules of the test.
    data : DataFrame or Table, optional
        Full responses to replay. A missing response is a skip. Of an export with a column ``full_form``, only the
        rows marked there are used. Without data, respondents are generated from the bank.
    n : int, optional
        How many respondents to generate. The default is 10,000.
    seed : int
        The same seed gives the same respondents, under any protocol and on any number of threads.
    population : Normal, optional
        The distribution of the generated respondents' θ. The default is the bank's own, or else standard normal.
    group : str, optional
        For a bank with parameters per group: the data's group column, or the group to generate.
    weights : str, optional
        A column of survey weights. Every figure and count is then weighted, and the intervals allow for that.
    occasions : int
        How many times each generated respondent is tested, with the same θ. Each test is given the earlier results.
        The figures are those of the last occasion.
    threads : int, optional
        The default is one for each core.
    progress : callable, optional
        Called with a task's name, the amount done and the total.
    reading : Reading, optional
        How to read the table.
    **options
        Any field of `Reading`, such as ``missing=[7, 9]`` or ``first_code=1``.

    Returns
    -------
    Simulation
        The summary, one row for each respondent, and plots.

    Examples
    --------
    >>> result = ce.simulate(ce.load_bank("bss-nl"), ce.load_protocol("bss-2014"), n=10_000)
    >>> round(result.summary["mean_items"], 2)
    4.32
    """
    simulator = Simulator(
        as_bank(bank),
        as_protocol(protocol),
        data,
        n=n,
        seed=seed,
        population=population,
        group=group,
        weights=weights,
        occasions=occasions,
        reading=Reading.merged(reading, options),
    )
    return simulator.run(threads, progress)
