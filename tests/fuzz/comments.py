"""What we read back from GitHub, where anyone with access may have edited it."""

import base64
import re
from decimal import Decimal

import msgspec

from bot.github.commands import LONGEST_SNOOZE_DAYS, find_command
from bot.github.git import Commit, GitObject
from bot.github.markers import marker, read_marker, sealed_edit, sealed_message
from bot.model.board import Board, MergedChange, Tick
from bot.model.changes import Change
from bot.model.edits import Checkout, Edit, Proposal
from bot.model.ledger import PublishedState
from bot.model.predictions import FollowUp, Prediction
from bot.model.text import longest_backtick_run
from renderers import dashboard, ticks
from tests.fuzz import mutate
from tests.fuzz.harness import Target
from tests.fuzz.mutate import words
from tests.support.objects import NOW

COMMANDS = ("recheck", "help", "explain `ip-10-0-0-1.ec2`", "ignore web", "snooze web 14 days")
_PROSE = ("", "Thanks!", "> 2 nodes", "- a\n- b", "```\ncode\n```", "<p>a &#38; <b>b</b></p>")
_MARKUP = (
    *words("> - 1. ``` ~~~ ` * _ [ ]( ![ ) & &# &#x ; < <! <!-- --> <![ <? </ <a <code> </code>"),
    *("<pre>", "</blockquote>", "<script>", "<a b='", "[a]: ", "\n\n", "    ", "/nodeopt "),
)
_OFFER = Prediction(
    "general",
    "nodepool",
    (Change("consolidateAfter", "1h", "1m"), Change("size", None, ("large",))),
    Decimal("120.50"),
    "USD",
    way_back="Revert it.",
    parts=("sizes:NodePool/general",),
    note_keys=("one-replica", "one-replica:default/web"),
    fitted_monthly=Decimal(300),
)
_DESCRIBED = msgspec.to_builtins(
    PublishedState(_OFFER, "1:main", ("pools.yaml",), "a1", "b2", "c3")
)
_EDIT = Edit(Checkout(".", None, "main", "main", frozenset()), (), True, "")
_SEALED = sealed_message(Proposal(_EDIT, _OFFER, "", "", "", "Save 12\n\nWhy.", "", ""), "t", [])
_BOXES = "\n".join("- [ ] " + ticks.item(tick, "nodeopt/prod/web-1", "Web") for tick in Tick)


def comment(rng):
    lines = [rng.choice(_PROSE), f"/nodeopt {rng.choice(COMMANDS)}", rng.choice(_PROSE)]
    return mutate.text(rng, "\n\n".join(lines), _MARKUP)


def _check_comment(text):
    command = find_command(text)
    fence = "`" * (longest_backtick_run(text) + 3)
    assert find_command(f"{fence}\n{text}\n{fence}") is None
    if command is None or command.verb == "unknown":
        return False
    assert re.fullmatch(r"[\w.-]{0,253}", command.subject or "", re.ASCII)
    assert (command.verb == "snooze") == (0 < command.days <= LONGEST_SNOOZE_DAYS)
    return True


def _description(rng):
    encoded = base64.b64encode(mutate.as_json(mutate.tree(rng, _DESCRIBED)).encode()).decode()
    body = f"<!-- nodeopt offer={encoded} -->\nThe description."
    return body if rng.random() < 0.8 else mutate.text(rng, body, "=+/A")


def _check_description(body):
    if (found := read_marker(body)) is None:
        return False
    assert read_marker(marker(found)) == found
    measured = FollowUp(NOW, "measured", NOW, billed_monthly_saving=Decimal(100))
    for follow_up in (FollowUp(NOW), measured):
        dashboard.body(
            Board("prod", (), (), (MergedChange("url", found.prediction, follow_up),)), None
        )
    return True


def _message(rng):
    pieces = (" ", "\n", "\r\n", "\nNodeopt-Edit: a-b", "\nNodeopt-Seal: c")
    return mutate.as_bytes(mutate.text(rng, _SEALED, pieces)).decode(errors="replace")


def _check_message(message):
    is_ours = sealed_edit(Commit("c", message, GitObject("t"), ())) is not None
    assert not is_ours or message.split() == _SEALED.split()
    return is_ours


def dashboard_body(rng):
    return mutate.text(rng, _BOXES.replace("[ ]", "[x]", rng.randint(0, 2)), [*_MARKUP, *"x/."])


def _check_dashboard(body):
    found = ticks.ticked(body)
    for tick, branch in found:
        assert f"[x] {ticks.item(tick, branch, '')}" in body.replace("[X]", "[x]")
    assert not ticks.ticked(re.sub(r"\[[xX]\]", "[ ]", body))
    return bool(found)


COMMENTS = Target(comment, _check_comment)
MARKERS = Target(_description, _check_description)
SEALS = Target(_message, _check_message)
TICKS = Target(dashboard_body, _check_dashboard)
