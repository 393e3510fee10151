"""Whether a proposal is one that a person has said no to already. No I/O."""

import re
from decimal import Decimal

from bot.model import keys
from bot.model.answers import lasting_part, with_successor
from bot.model.changes import values_of
from bot.model.node_groups import CAPACITY_TYPE, DESIRED_SIZE, MAX_SIZE
from bot.model.predictions import Prediction

_WORTH_ASKING_AGAIN = Decimal("1.5")  # times the saving that was declined
# Spot is a proposal of its own, and a group's sizes only follow from its types.
_NOT_THE_BUNDLES = (keys.CAPACITY_TYPE, CAPACITY_TYPE, DESIRED_SIZE, MAX_SIZE)
_SMALL_SIZES = {"nano": 1, "micro": 2, "small": 3, "medium": 4, "large": 5, "xlarge": 6}


def is_alike(prediction: Prediction, declined: Prediction) -> bool:
    """Tell whether a no to `declined` is a no to `prediction` too.

    A no is to the parts that were offered, and no new part brings one of those back. A bundle of
    the same parts differs if it leaves out a field that may have been the objection, or has other
    values and saves half as much again. Other values alone are not enough: the best sizes drift.
    """
    if not (prediction.covers <= declined.covers and prediction.meets(declined)):
        return False
    refused = {own for part in declined.parts for own in with_successor(part)}
    are_refused = [lasting_part(part) in refused for part in prediction.parts]
    if refused and not (declined.is_indivisible or all(are_refused)):
        return any(are_refused)  # the next review offers the new parts by themselves
    if None not in prediction.covers:
        return True  # a no to Spot is not about the types that came with it
    new, old = _bundle_in(prediction), _bundle_in(declined)
    if old.keys() - new.keys():
        return False
    if prediction.monthly_saving < declined.monthly_saving * _WORTH_ASKING_AGAIN:
        return True
    had_spot = len(declined.covers) > 1  # for which it may have listed more types
    loses_values = any(old[field] - new[field] for field in old) and not had_spot
    gains_values = any(
        not _is_among(value, old.get(field, set())) for field in new for value in new[field]
    )
    return not (loses_values or gains_values)


def _bundle_in(prediction: Prediction) -> dict[str, set[str]]:
    changes = (change for change in prediction.changes if change.field not in _NOT_THE_BUNDLES)
    return {change.field: set(values_of(change.after)) for change in changes}


def _is_among(value: str, listed: set[str]) -> bool:
    """Tell whether the value is listed, or is a smaller size of a family that is.

    An edit now lists every smaller size, where format 1 listed only those of its forecast.
    """
    family, size = _family_and_size(value)
    sizes = [other for name, other in map(_family_and_size, listed) if other and name == family]
    return value in listed or bool(size and sizes and size <= max(sizes))


def _family_and_size(value: str) -> tuple[str, int | None]:
    """Rank a size that is written as `2xlarge`, `m6i.2xlarge` or a number of vCPUs or MiB."""
    family, _, size = value.rpartition(".")
    if match := re.fullmatch(r"([0-9]{1,9})(xlarge)?", size):
        return family, int(match[1]) * _SMALL_SIZES["xlarge"]
    return family, _SMALL_SIZES.get(size)
