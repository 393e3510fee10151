"""From each pool's options to its one recommendation, with commitments netted out."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec.structs import replace

from bot.model.record import Record
from bot.model.review import Fit, Recommendation
from bot.model.text import money
from bot.pricing.commitments import Commitments, Family, Removed
from bot.pricing.prices import cents

# Below this, a month's saving is within the noise of any forecast.
LEAST_SAVING = Decimal(1)


class Option(Record):
    recommendation: Recommendation  # before commitments
    fit: Fit
    removed: Removed

    @property
    def saving(self) -> Decimal:
        return self.recommendation.monthly_saving


class Advice(Record):
    fit: Fit | None
    options: Sequence[Option] = ()
    declined: str | None = None


class Choice(Record):
    fit: Fit | None
    recommendation: Recommendation | None
    declined: str | None


def choose(
    advice: Sequence[Advice], commitments: Commitments, currency: str | None
) -> list[Choice]:
    """All pools share one allowance of uncovered usage. The largest saving has first call on it."""

    choices = [Choice(each.fit, None, each.declined) for each in advice]
    gross = {
        i: max(x.saving for x in each.options) for i, each in enumerate(advice) if each.options
    }
    removed: Removed = {}
    for index in sorted(gross, key=gross.__getitem__, reverse=True):
        costs = [(each, _strands(each, removed, commitments)) for each in advice[index].options]
        best, stranded = max(costs, key=lambda pair: pair[0].saving - pair[1])
        if best.saving - stranded < LEAST_SAVING:
            why = _all_stranded(best.saving, stranded, currency)
            choices[index] = Choice(advice[index].fit, None, why)
        else:
            removed = _sum(removed, best.removed)
            net = _net(best.recommendation, stranded, commitments, currency)
            choices[index] = Choice(best.fit, net, None)
    return choices


def _strands(option: Option, already_removed: Removed, commitments: Commitments) -> Decimal:
    both = commitments.stranded(_sum(already_removed, option.removed))
    return cents(max(both - commitments.stranded(already_removed), Decimal(0)))


def _sum(one: Removed, other: Removed) -> dict[Family, Decimal]:
    return {key: one.get(key, Decimal(0)) + other.get(key, Decimal(0)) for key in {*one, *other}}


def _net(
    gross: Recommendation, stranded: Decimal, commitments: Commitments, currency: str | None
) -> Recommendation:
    saving = min(gross.monthly_saving - stranded, gross.best_case_monthly_saving)
    if stranded:
        risk = (
            f"It strands {money(stranded, currency)} a month of usage that Savings Plans or "
            "Reserved Instances already pay for. The saving is net of that."
        )
    else:
        risk = (
            "The saving counts on the bill's uncovered usage to take up the commitments that this "
            "frees. It shrinks if that usage does."
        )
    risks = (*gross.risks, risk) if commitments else gross.risks
    return replace(gross, monthly_saving=saving, stranded_monthly=stranded, risks=risks)


def _all_stranded(saving: Decimal, stranded: Decimal, currency: str | None) -> str:
    return (
        f"A change would save {money(saving, currency)} a month at your rates, but would strand "
        f"{money(stranded, currency)} of usage that Savings Plans or Reserved Instances already "
        "pay for. That changes when a commitment ends, or when other usage grows to take it up."
    )
