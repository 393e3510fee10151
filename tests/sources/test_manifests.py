import json

import pytest

from tests.sources.cases import (
    DISRUPTION,
    POOL,
    SIZE,
    WIDEN,
    WIDENED,
    application,
    attempt,
    edited,
    folder,
    live_pool,
    refused,
)

POLICY, AFTER = "consolidationPolicy", "consolidateAfter"
BETA = POOL.replace("/v1", "/v1beta1")
BETA_UNDERUTILIZED = BETA.replace("WhenEmpty\n    consolidateAfter: 1h", "WhenUnderutilized")


@pytest.fixture
def edit(tmp_path):
    def edit(text, wanted=WIDEN, live=None, path="prod/pool.yaml"):
        objects = [live_pool(live or text), application()]
        return attempt(folder(tmp_path, {path: text}), objects, wanted)

    return edit


def text_of(result):
    (text,) = edited(result).values()
    return text


def test_the_edit_is_returned_and_nothing_is_written(edit, tmp_path):
    result = edit(POOL)
    assert edited(result) == {"prod/pool.yaml": WIDENED}
    assert result.files[0].before == (tmp_path / "prod/pool.yaml").read_bytes() == POOL.encode()
    assert "`prod/pool.yaml:4`" in result.message


def test_only_the_named_pool_of_a_list_in_a_later_document_changes(edit):
    def file(pool):
        pools = (POOL.replace("general", "general-2"), pool)
        items = "".join("- " + text.replace("\n", "\n  ").rstrip(" ") for text in pools)
        text = f"\ufeff# größe\nkind: ConfigMap\n---\napiVersion: v1\nkind: List\nitems:\n{items}"
        return text.rstrip().replace("\n", "\r\n")

    assert text_of(edit(file(POOL), live=POOL)) == file(WIDENED)


def test_a_json_manifest_stays_json(edit):
    before, after = (json.dumps(live_pool(text, {}), indent=2) for text in (POOL, WIDENED))
    assert text_of(edit(before, path="prod/pool.json")) == after


def test_a_missing_requirement_is_added_last(edit):
    added = "        - key: karpenter.sh/capacity-type\n          operator: In\n"
    added += "          values: [spot, on-demand]\n"
    result = edit(POOL, {"karpenter.sh/capacity-type": ("spot", "on-demand")})
    assert text_of(result) == POOL.replace(DISRUPTION, added + DISRUPTION)


def test_another_operator_on_the_same_key_is_left_alone(edit):
    other = f"requirements:\n        - {{key: {SIZE}, operator: NotIn, values: [nano]}}\n"
    before, after = (text.replace("requirements:\n", other) for text in (POOL, WIDENED))
    assert text_of(edit(before)) == after


def test_a_new_disruption_block_gets_the_delay_that_the_api_requires(edit):
    result = edit(POOL.replace(DISRUPTION, ""), {POLICY: "WhenEmpty"})
    assert text_of(result) == POOL.replace("1h", "0s")


def test_defaults_and_the_spelling_of_durations_are_not_drift(edit):
    live = POOL.replace("1h", "1h0m0s\n    budgets: [{nodes: 10%}]")
    live = live.replace("      requirements", "      expireAfter: 720h0m0s\n      requirements")
    assert text_of(edit(POOL, live=live)) == WIDENED


def test_an_equal_duration_is_not_respelt(edit):
    assert text_of(edit(POOL, WIDEN | {AFTER: "60m"})) == WIDENED


def test_a_change_that_is_merged_but_not_yet_deployed_needs_no_edit(edit):
    assert edited(edit(WIDENED, live=POOL)) == {}


def test_a_manifest_that_differs_from_the_live_pool_is_refused(edit):
    message = refused(edit(POOL.replace("1h", "2h"), live=POOL), "drifted-source")
    assert "`spec.disruption.consolidateAfter`" in message
    assert "`prod/pool.yaml:4`" in message
    assert f"By hand, set `{SIZE}` to `4xlarge, 2xlarge`." in message


@pytest.mark.parametrize(
    ("before", "wanted", "after"),
    [
        (BETA, {POLICY: "WhenEmptyOrUnderutilized", AFTER: "0s"}, BETA_UNDERUTILIZED),
        (BETA_UNDERUTILIZED, {POLICY: "WhenEmpty", AFTER: "1h"}, BETA),
        (BETA, {AFTER: "5m"}, BETA.replace("1h", "5m")),
        (POOL, {POLICY: "WhenUnderutilized"}, POOL.replace("Empty", "EmptyOrUnderutilized")),
    ],
    ids=["drops the delay", "adds the delay", "changes the delay", "v1"],
)
def test_disruption_is_written_in_the_manifests_own_version(edit, before, wanted, after):
    assert text_of(edit(before, wanted)) == after


@pytest.mark.parametrize("policy", ["WhenEmptyOrUnderutilized", "Balanced"])
def test_what_v1beta1_cannot_say_is_refused(edit, policy):
    assert "v1beta1" in refused(edit(BETA, {POLICY: policy}), "invalid-change")


def test_an_anchor_that_another_field_reads_is_refused(edit):
    text = POOL.replace("1h", "&wait 1h") + "x-note: *wait\n"
    assert "`prod/pool.yaml:16`" in refused(edit(text, {AFTER: "5m"}), "shared-source")


@pytest.mark.parametrize(
    "content",
    [POOL + "  disruption: {}\n", POOL.replace("[4xlarge]", "[4]"), POOL.encode("utf-32")],
    ids=["repeated key", "number for a string", "UTF-32"],
)
def test_a_manifest_that_cannot_be_read_is_refused(edit, content):
    assert "`prod/pool.yaml:" in refused(edit(content, live=POOL), "unreadable-source")


def test_a_bound_is_edited_or_added_by_its_key_and_operator(edit):
    cpu = "karpenter.k8s.aws/instance-cpu"

    def with_bounds(**bounds):
        entries = (
            f'        - key: {cpu}\n          operator: {operator}\n          values: ["{value}"]\n'
            for operator, value in bounds.items()
        )
        return POOL.replace(DISRUPTION, "".join(entries) + DISRUPTION)

    assert text_of(edit(with_bounds(Lt=33, Gt=7), {f"{cpu}:Gt": ("1",)})) == with_bounds(
        Lt=33, Gt=1
    )
    assert text_of(edit(with_bounds(Gt=7), {f"{cpu}:Lt": ("65",)})) == with_bounds(Gt=7, Lt=65)
