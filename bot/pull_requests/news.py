"""Whether a proposal differs enough from its open pull request to rewrite that."""

from decimal import Decimal

from bot.model.changes import Change, values_of
from bot.model.labels import requirement_named
from bot.model.ledger import PublishedState
from bot.model.predictions import Prediction

_MATERIAL_SHARE = Decimal("0.1")  # of the saving, to rewrite a description
_MINOR_CHANGE_SHARE = Decimal("0.25")  # of the fitted set's cost, which moves a node at a time


def saving_moved(new: Prediction, old: Prediction) -> bool:
    """Tell whether the saving has changed enough to rewrite a description."""
    figures = ((new.monthly_saving, old.monthly_saving), (new.stake, old.stake))
    return any(abs(now - then) > max(then * _MATERIAL_SHARE, Decimal(1)) for now, then in figures)


def is_minor_change(new: PublishedState, old: PublishedState) -> bool:
    """Tell whether a few pods explain the difference, and the old text is still safe to act on."""

    def grounds(state: PublishedState) -> object:
        firm = [change for change in state.prediction.changes if not _adds_types(change)]
        return state.basis, state.draft, state.prediction.settings, firm

    fitted = old.prediction.fitted_monthly
    return (
        is_news(new, old, asked=False)
        and not _is_news_of_others(new, old)
        and abs(new.prediction.fitted_monthly - fitted) <= fitted * _MINOR_CHANGE_SHARE
        and grounds(new) == grounds(old)
        # A value that has gone may be unsafe now.
        and _values_in(old.prediction) <= _values_in(new.prediction)
        and set(new.prediction.note_keys) <= set(old.prediction.note_keys)
        and not saving_moved(new.prediction, old.prediction)
    )


def _values_in(prediction: Prediction) -> set[tuple[str, str]]:
    return {
        (change.field, value) for change in prediction.changes for value in values_of(change.after)
    }


def _adds_types(change: Change) -> bool:
    """Tell whether the change only adds instance types, so each pod still has a node that fits."""
    before, after = change.before, change.after
    return (
        "/instance-" in change.field
        and requirement_named(change.field).operator == "In"
        and isinstance(before, tuple)
        and isinstance(after, tuple)
        and set(before) < set(after)
    )


def is_news(new: PublishedState, old: PublishedState, asked: bool) -> bool:
    """Tell whether the description must be rewritten. When asked, any new word counts."""
    return (
        (new.lines, new.draft) != (old.lines, old.draft)
        or _differs(new.prediction, old.prediction)
        or _is_news_of_others(new, old)
        or (asked and new.text != old.text)
    )


def _is_news_of_others(new: PublishedState, old: PublishedState) -> bool:
    if new.others.keys() != old.others.keys():
        return True
    return any(_differs(new.others[name], old.others[name]) for name in new.others)


def _differs(new: Prediction, old: Prediction) -> bool:
    return (new.changes, new.note_keys) != (old.changes, old.note_keys) or saving_moved(new, old)
