import json
import pickle
import re
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from bot.config_file import MOST_BYTES, ConfigError
from bot.model.edits import Checkout
from bot.model.settings import PullRequestSettings, RepositorySettings
from bot.sources.files import Files
from bot.sources.mapping import MISNAMED_FILE, SETTINGS_FILE, parse_settings, settings_in

DOCS = Path(__file__).parents[1] / "docs"
SCHEMA = json.loads((DOCS / "nodeopt.schema.json").read_text())
PAGE = (DOCS / "configuration.md").read_text()
TEXT = "headroom_percent: 20\npull_requests:\n  labels: [coût]\n"

GOOD = [
    "",
    "# nothing yet\n",
    "---\n",
    "$schema: https://example.com/nodeopt.schema.json",
    "pull_requests:\nignore_pools:\nsources:",
    "ignore_pools: [general, prod/ci-*, '*/gpu']",
    "allowed_changes: [sizes, node-group-replacement]",
    "exclude_families: [m5, 'c6*', '*-flex', u-6tb1]",
    "node_fee_hourly: 0.03\ndashboard: false\nallow_flex: true",
    "pull_requests: {max_open: 0, labels: ['area: cost'], reviewers: ['@ann', org/team.a]}",
    "sources: [{cluster: a, path: b, pools: &p [x], workspace: null}, {cluster: c, path: d, "
    "pools: *p}]",
    "rollout: {stages: [[dev-*], [a, b]], soak_days: 0}",
    "rollout: {stages: [[prod-canary], [prod-*], ['*']]}",
    "overrides: [{clusters: [a], rollout: {soak_days: 9}, allowed_changes: }]",
    *re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL),
]
BAD = [
    ("- general", 1, "the file must be a mapping"),
    ("# ours\nignorePools: []", 2, "Did you mean ignore_pools?"),
    ("pull_requests:\n  max-new-per-day: 1", 2, "Did you mean max_new_per_day?"),
    ("pull_requests:\nmaxOpen: 1", 2, "Did you mean max_open, indented under pull_requests?"),
    ("ignore_pools: general", 1, "must be a list"),
    ("ignore_pools:\n- a\n- a/b/c", 3, "ignore_pools[1] must be POOL or CLUSTER/POOL"),
    ('ignore_pools: ["a\\n"]', 1, "must be POOL"),
    ("allowed_changes: [size]", 1, "Did you mean sizes?"),
    ("exclude_families: [m5.large]", 1, "with no size"),
    ("headroom_percent: 20%", 1, "from 0 to 90. Leave out any unit"),
    ("headroom_percent: 0.2", 1, "a whole number from 0 to 90"),
    ("node_fee_hourly: -1", 1, "a number from 0 to 1000"),
    ("dashboard: no", 1, "true or false"),
    ("dashboard:", 1, "true or false"),
    ("pull_requests: {max_open: 101}", 1, "from 0 to 100"),
    ("pull_requests: {labels: ['a,b']}", 1, "no comma"),
    ("pull_requests: {reviewers: [ann@example.com]}", 1, "ORGANIZATION/TEAM"),
    (f"pull_requests: {{reviewers: [{'a, ' * 16}]}}", 1, "at most 15"),
    ("sources:\n- cluster: a", 2, "has no path"),
    ("sources:\n-", 2, "has no cluster"),
    ("overrides:\n- cluster: [a]", 2, "Did you mean clusters?"),
    ("overrides:\n- pools: [a]\n  headroom_percent: 91", 3, "from 0 to 90"),
    ("overrides:\n- max_open: 1", 2, "indented under pull_requests"),
    ("overrides:\n- overrides: []", 2, "is not a setting"),
    ("rollout: {stages: [dev]}", 1, "rollout.stages[0] must be a list"),
]
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
NOT_READ = [
    ("overrides:\n- clusters:\n  allow_flex: true", 2, "clusters is empty"),
    ("overrides:\n- clusters: [a]", 2, "sets nothing"),
    ("overrides:\n- pools: [a]\n  dashboard: false", 3, "for a whole cluster"),
    ("overrides:\n- rollout:\n    stages: [[a]]", 3, "for all clusters"),
    ("rollout:\n  stages:\n  - [a]\n  - []", 4, "names no cluster"),
    ("rollout:\n  stages:\n  - ['*']\n  - [prod-*]", 4, "stage 1 already takes"),
    ("rollout:\n  stages:\n  - [a]\n  - [b-*]\n  - [c, b-1]", 5, "stage 2 already takes"),
    ("dashboard: true\n\ndashboard: false", 3, '"dashboard". Merge it with the one on line 1'),
    ("pull_requests:\n\tdraft: true", 2, "a tab. Use spaces"),
    ("ignore_pools:\n- *-test", 2, "starts with * in quotes"),
    ("pull_requests:\n  reviewers:\n  - @ann", 3, "starts with @ in quotes"),
    ("ignore_pools: [a\ndashboard: true\n", 1, "bracket that opens on this line"),
    ("dashboard: true\n---\nallow_flex: true", 3, "second document"),
    ("dashboard: !!python/name:os.getcwd", 1, "tags are not read"),
    ("\n? [a]\n: b", 2, "key must be plain text"),
    ("\ndashboard: \x07", 2, "control character"),
    ("\nheadroom_percent: 0x_", 2, "not a number"),
    ("dashboard: true\nallow_flex:\xa0true\nsources:", 2, "no-break space"),
    ("sources: &a [*a]", 1, "no anchor"),
    pytest.param("sources: " + "[" * 5000, 1, "nested", id="deep"),
    pytest.param(LAUGHS, 14, "counting aliases", id="aliases"),
    pytest.param("#" * (MOST_BYTES + 1), 1, "over 256 KiB", id="large"),
]


def error_of(content):
    with pytest.raises(ConfigError) as caught:
        parse_settings(content)
    return caught.value


def fits_the_schema(text):
    return Draft7Validator(SCHEMA).is_valid(YAML(typ="safe", pure=True).load(text))


@pytest.mark.parametrize("text", GOOD)
def test_the_schema_and_the_parser_accept_the_same_files(text):
    assert isinstance(parse_settings(text.encode()), RepositorySettings)
    assert fits_the_schema(text)


@pytest.mark.parametrize("text", [each[0] for each in BAD])
def test_the_schema_refuses_what_the_parser_does(text):
    assert not fits_the_schema(text)


@pytest.mark.parametrize(("text", "line", "cure"), BAD + NOT_READ)
def test_a_bad_file_gets_its_line_and_the_cure(text, line, cure):
    error = error_of(text.encode())
    assert (error.line, cure in error.problem) == (line, True), error.problem
    assert str(pickle.loads(pickle.dumps(error))) == f"{SETTINGS_FILE}:{line}: {error.problem}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", [TEXT, TEXT.replace("\n", "\r\n"), f"---\n{TEXT}---\n"])
def test_a_file_reads_the_same_however_it_was_saved(text, encoding):
    assert parse_settings(text.encode(encoding)) == RepositorySettings(
        headroom_percent=20, pull_requests=PullRequestSettings(labels=("coût",))
    )


def test_another_encoding_is_refused_at_its_line():
    assert str(error_of(TEXT.encode("cp1252"))).endswith(
        ":3: this line is not UTF-8. Save the file as UTF-8 text."
    )


@pytest.mark.parametrize("text", GOOD[:5])
def test_a_file_that_sets_nothing_gives_the_defaults(text):
    assert parse_settings(text.encode()) == RepositorySettings()


def test_a_list_whose_entries_are_commented_out_allows_nothing():
    assert parse_settings(b"allowed_changes:\n# - spot").allowed_changes == ()


def test_a_reviewer_loses_the_at_sign():
    found = parse_settings(b"pull_requests: {reviewers: ['@ann', '@org/team']}")
    assert found.pull_requests.reviewers == ("ann", "org/team")


@pytest.mark.parametrize("text", ["? {0}\n: 1", "? {0}\n: 1\n? {0}\n: 2", "dashboard: *{0}"])
def test_a_long_key_is_not_repeated_whole(text):
    assert "k" * 61 not in error_of(text.format("k" * 5000).encode()).problem


PIECES = [*"[]{}:,-?&*!|>'\"#%\n\t =~1", "<<: ", ": ", "a", "sources", "\\U", "2026-13-01", "---"]


@given(st.lists(st.sampled_from(PIECES)).map("".join).map(str.encode) | st.binary())
def test_any_bytes_give_settings_or_one_line_of_error(content):
    try:
        outcome = parse_settings(content)
    except ConfigError as error:
        outcome = str(error)
    assert isinstance(outcome, RepositorySettings) or re.fullmatch(r"\S+:[1-9]\d*: .+", outcome)


def test_every_key_has_help_and_a_row_in_the_docs():
    Draft7Validator.check_schema(SCHEMA)
    top = SCHEMA["properties"]
    sections = {name: each["properties"] for name, each in top.items() if "properties" in each}
    inner = {f"{name}.{key}": each[key] for name, each in sections.items() for key in each}
    assert all(each["description"] for each in (top | inner).values())
    table = PAGE.partition("## Keys")[2].partition("\n## ")[0]
    keys = {each.name for each in msgspec.structs.fields(RepositorySettings)} - set(sections)
    assert set(re.findall(r"^\| `(.+?)`", table, re.MULTILINE)) == keys | set(inner)


def settings_of(root, name, text):
    (root / ".github").mkdir(exist_ok=True)
    (root / name).write_text(text)
    return settings_in(Files(Checkout(root, None, "main", "main", frozenset())))


@pytest.mark.parametrize(
    ("name", "message"),
    [(SETTINGS_FILE, "true or false"), (MISNAMED_FILE, f"Rename it to {SETTINGS_FILE}")],
)
def test_a_checkouts_file_is_named_from_its_root(tmp_path, name, message):
    with pytest.raises(ConfigError, match=f"^{name}:1: .*{message}"):
        settings_of(tmp_path, name, "dashboard: 1")


def test_a_link_is_followed_inside_the_repository_only(tmp_path):
    root = tmp_path / "repo"
    (root / ".github").mkdir(parents=True)
    (root / SETTINGS_FILE).symlink_to("../ours.yml")
    assert not settings_of(root, "ours.yml", "dashboard: false").dashboard
    (root / SETTINGS_FILE).unlink()
    (root / SETTINGS_FILE).symlink_to("../../other.yml")
    with pytest.raises(ConfigError, match="links to no file of the repository"):
        settings_of(root, "../other.yml", "dashboard: false")
