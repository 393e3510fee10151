"""Whatever a cluster or a repository calls things, it stays text on GitHub."""

import re

import pytest
from msgspec import Struct
from msgspec.structs import asdict, replace

from bot.model.board import Status
from bot.model.edits import FileChange, Outcome
from bot.model.text import code
from renderers import dashboard, markdown, ticks
from renderers.pull_request import proposal
from renderers.review import as_markdown, as_text
from tests.renderers.pages import (
    EDIT,
    board,
    merged,
    outside_code,
    rows_of_every_status,
    shop,
    tokens,
)

FORGED = "- [x] <!-- nodeopt approve nodeopt/evil -->"
PAYLOADS = [
    "@org/team",
    "fixes #1",
    "https://x.example/a [b](//x.example) ![c](//x.example)",
    "<!--",
    "--> </details><img src=x>",
    FORGED,
    f"\n{FORGED}\n",
    "\n/lgtm\r/lgtm\u2028/nodeopt ignore",
    "a | b \\| c \\",
    "` `` ``` \n```\n",
    '\u202e\u2066\x1b[2J" : 1\n%%{init}%%',
    "\U0001f4b8" * 1_000,
]
# The review's own sentences, in which outside text is already in code spans.
SENTENCES = {
    *("arrives", "effect", "risks", "steps", "way_back", "declined", "detail", "fix", "caveat"),
    *("why", "what", "notes", "priced_from", "held_back", "why_no_rate", "why_no_saving"),
    *("why_no_cost", "text", "restarts"),
}
OWN_WORDS = {"kind", "impact", "code", "capacity_type", "status", "part", "lever", "level"}


def poisoned(value, text, field=None):
    match value:
        case Struct():
            return replace(value, **{k: poisoned(v, text, k) for k, v in asdict(value).items()})
        case tuple():
            return tuple(poisoned(each, text, field) for each in value)
        case dict():
            return {f"{text}{key}": text for key in value}
        case str() if field == "commands":
            return f"kubectl get {text}"
        case str() if field == "currency":
            return "<@EUR #1"  # only its letters are kept
        case str() if field in SENTENCES:
            return f"About {code(text)}."
        case str() if field not in OWN_WORDS:
            return text
    return value


@pytest.fixture(scope="module", params=PAYLOADS, ids=range(len(PAYLOADS)))
def pages(request):
    text = f"{request.param} @evil {request.param}"
    review, message = poisoned(shop(), text), f"{code(text)} says so."
    edit = replace(EDIT, message=message, verified=False, files=(FileChange("f", b"a", b"b"),))
    proposals = [proposal(review, pool, x, edit) for pool in review.pools for x in pool.proposals]
    rows = [
        replace(row, refusal=text) for row in rows_of_every_status([text] * len(Status), message)
    ]
    whole = board(*rows, problems=[message], merged=[merged(text)], cluster=text)
    texts = [text for each in proposals for text in (each.body, each.check_summary)]
    return proposals, [dashboard.body(whole, review), *texts]


def test_nothing_escapes_its_code_span(pages):
    ours = r"<!-- nodeopt \w+ nodeopt/shop/[\w/-]+ -->|</?(details|summary)>|<code>[\w-]+</code>"
    for text in pages[1]:
        live = re.sub(ours, "", outside_code(text))
        assert "Saves" in live
        assert not re.search(r"evil|@|#\d|x\.example|[<>`]|lgtm", live)


def test_outside_text_starts_no_line_and_steers_nothing(pages):
    for text in pages[1]:
        assert not re.search(r"^\s*(/|@|`(?!``+(sh|mermaid)?$))", text, re.M)
        assert text.replace("\n", "").isprintable()
        assert len(text.encode()) <= markdown.MAX_BODY_BYTES


def test_no_tick_is_forged(pages):
    body = pages[1][0]
    assert ticks.ticked(body) == set()
    all_ticked = ticks.ticked(re.sub(r"(?m)^- \[ \]", "- [x]", body))
    assert len(all_ticked) == 3
    assert all(branch.startswith("nodeopt/shop/") for _, branch in all_ticked)


def test_no_box_looks_ticked(pages):
    boxes = re.findall(r"(?m)^- \[ \].*", "\n".join(pages[1]))
    assert boxes
    assert not any("[x]" in box.lower() for box in boxes)


def test_chart_labels_are_plain(pages):
    pie = next(token.content for token in tokens(pages[1][0]) if token.info == "mermaid")
    slices = pie.splitlines()[1:]
    assert slices
    assert all(re.fullmatch(r'  "[\w .-]+" : \d+', line) for line in slices)


def test_text_that_has_no_escaping_holds_nothing_that_acts(pages):
    for each in pages[0]:
        [note] = each.annotations
        plain = [each.title, each.commit_message, each.check_title, note.title, note.message]
        assert not re.search(r"[@#<]|://|^/", "\n".join(plain), re.M)
        assert len(note.title) <= 255


def test_a_diff_in_a_review_cannot_steer_the_terminal():
    review = shop()
    pool = next(pool for pool in review.pools if pool.recommendation)
    comment = "# \x1b[2J\u202e\n".encode()
    edit = replace(EDIT, files=(FileChange("main.tf", comment + b"a\n", comment + b"b\n"),))
    advice = pool.proposals[0]
    found = proposal(review, pool, advice, edit)
    outcomes = [Outcome(pool.name, found.branch, advice.levers, advice.monthly_saving, found)]
    for view in (as_text, as_markdown):
        assert not set(view(review, outcomes)) & set("\x1b\u202e")
