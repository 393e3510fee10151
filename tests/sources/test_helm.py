import pytest

from bot.sources.formats.helm import ExternalChart, Parameters, Release, Values
from bot.sources.formats.inputs import Fixed, Rendered, Written
from tests.sources import units
from tests.sources.cases import (
    DISRUPTION,
    POOL,
    SIZE,
    WIDENED,
    application,
    attempt,
    folder,
    live_pool,
    refused,
)
from tests.sources.units import (
    CHART,
    HERE,
    SOONER,
    TEMPLATE,
    chart,
    overlay,
    proved,
    refusal,
    release,
    texts,
)
from tests.support.repositories import ORIGIN

repository = units.repository

SIZES = POOL.replace("[4xlarge]", "{{ toJson .Values.sizes }}")
DELAY = POOL.replace("1h", "{{ .Values.delay }}")
REQUIREMENTS = f"requirements:\n  - key: {SIZE}\n    operator: In\n    values: [4xlarge]\n"
TO_YAML = POOL[: POOL.index("        - key")] + "{{ toYaml .Values.requirements | indent 8 }}\n"
SPOT = {"karpenter.sh/capacity-type": ("spot",)}


def ranged(template, over="$name, $pool := .Values.pools", name="$name"):
    return f"{{{{- range {over} }}}}\n---\n{template}{{{{- end }}}}\n".replace(
        "general", f"{{{{ {name} }}}}"
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_literal_in_a_template_is_edited_and_a_dead_value_is_not(repository, newline):
    def guarded(pool):
        return ("{{- if true }}\n# café\n" + pool + "{{- end }}").replace("\n", newline)

    files = repository(chart(guarded(POOL), "sizes: [4xlarge]\n"))
    assert texts(release(files)) == {TEMPLATE: guarded(WIDENED)}


def test_a_template_gets_the_fields_that_it_lacks(repository):
    template = POOL.replace("standard", "{{ .Release.Name }}").replace(DISRUPTION, "")
    entry = "        - key: karpenter.sh/capacity-type\n          operator: In\n"
    added = "  disruption:\n    consolidationPolicy: WhenEmpty\n    consolidateAfter: 0s\n"
    wanted = SPOT | {"consolidationPolicy": "WhenEmpty"}
    assert texts(release(repository(chart(template))), wanted) == {
        TEMPLATE: f"{template}{entry}          values: [spot]\n{added}"
    }


@pytest.mark.parametrize(
    ("action", "before", "after"),
    [
        ("{{ toJson .Values.sizes }}", "\n  - 4xlarge # big", "\n  - 4xlarge # big\n  - 2xlarge"),
        ("{{ .Values.sizes }}", " \"['4xlarge']\"", " \"['4xlarge', '2xlarge']\""),
        ('{{ splitList "," .Values.sizes | toJson }}', " 4xlarge", ' "4xlarge,2xlarge"'),
    ],
)
def test_a_list_keeps_its_form(repository, action, before, after):
    files = repository(chart(POOL.replace("[4xlarge]", action), f"sizes:{before}\n"))
    assert texts(release(files)) == {"chart/values.yaml": f"sizes:{after}\n"}


def test_a_template_that_can_print_only_one_item_is_refused(repository):
    files = repository(chart(POOL.replace("[4xlarge]", "{{ .Values.sizes }}"), "sizes: [4xlarge]"))
    assert "No edit" in str(refusal("unsupported-source", proved, release(files)))


@pytest.mark.parametrize(
    "choice",
    [
        "values: [4xlarge{{ if .Values.small }}, 2xlarge{{ end }}]",
        "{{- if .Values.tiny }}\n@values: [large]\n{{- else }}\n@values: [4xlarge]\n{{- end }}",
    ],
)
def test_a_switch_is_not_given_another_meaning(repository, choice):
    template = POOL.replace("values: [4xlarge]", choice.replace("@", " " * 10))
    refusal("unsupported-source", proved, release(repository(chart(template))))


@pytest.mark.parametrize(
    ("action", "values"),
    [
        ('{{ dig "pool" "delay" "1h" .Values.AsMap }}', "a: b\npool:\n  delay: 5m\n"),
        ('{{ (.Values.pool).delay | default "1h" }}', "a: b\npool:\n  delay: 5m\n"),
        ('{{ $d := .Values.delay | default "1h" }}{{ $d }}', "a: b\ndelay: 5m\n"),
    ],
)
def test_a_missing_key_is_found_however_the_template_reads_it(repository, action, values):
    files = repository(chart(POOL.replace("1h", action), "a: b\n"))
    assert texts(release(files), SOONER) == {"chart/values.yaml": values}


def test_integers_stay_integers_and_a_default_is_overridden_for_one_pool(repository):
    template = POOL.replace("[4xlarge]", "{{ toStrings $pool.cores | toJson }}").replace(
        "1h", '{{ $pool.settle | default "1h" }}'
    )
    values = "pools:\n  batch:\n    cores: [16]\n  general:\n    cores: [16]\n"
    files = repository(chart(ranged(template), values))
    assert texts(release(files), {SIZE: ("16", "8")} | SOONER) == {
        "chart/values.yaml": values.removesuffix("]\n") + ", 8]\n    settle: 5m\n"
    }


def test_a_shared_default_is_overridden_in_the_pools_own_entry(repository):
    template = POOL.replace("[4xlarge]", "{{ .sizes | default $.Values.all.sizes | toJson }}")
    values = "all:\n  sizes: [4xlarge]\npools:\n  - name: general\n  - name: batch\n"
    files = repository(chart(ranged(template, ".Values.pools", ".name"), values))
    own = values.replace("general\n", "general\n    sizes:\n      - 4xlarge\n      - 2xlarge\n")
    assert texts(release(files)) == {"chart/values.yaml": own}


def test_an_alias_becomes_a_literal_and_its_anchor_is_refused(repository):
    values = "pools:\n  batch: &big [4xlarge]\n  general: *big\n"
    files = repository(chart(ranged(POOL.replace("[4xlarge]", "{{ toJson $pool }}")), values))
    own = values.replace("*big", "[4xlarge, 2xlarge]")
    assert texts(release(files)) == {"chart/values.yaml": own}
    refusal("shared-source", proved, release(files), name="batch")


def test_a_literal_that_two_pools_share_is_refused_at_its_line(repository):
    files = repository(chart(ranged(POOL), "pools: {batch: 1, general: 1}"))
    place = refusal("shared-source", proved, release(files)).place
    assert (place.path, place.line) == (TEMPLATE, 15)


def test_a_shared_list_is_copied_whole_into_this_clusters_file(repository):
    files = repository(chart(TO_YAML, REQUIREMENTS) | {"prod.yaml": "zones: [a]\n"})
    unit, staging = release(files, "prod.yaml"), release(files, name="staging")
    entry = f"  - key: {SIZE}\n    operator: In\n    values: [4xlarge, 2xlarge]\n"
    assert texts(unit, others=[staging]) == {"prod.yaml": f"zones: [a]\nrequirements:\n{entry}"}
    assert "`pool`" in str(refusal("shared-source", proved, staging, others=[unit]))


def test_a_new_requirement_joins_the_list_in_the_values(repository):
    entry = "  - key: karpenter.sh/capacity-type\n    operator: In\n    values: [spot]\n"
    files = repository(chart(TO_YAML, REQUIREMENTS))
    assert texts(release(files), SPOT) == {"chart/values.yaml": REQUIREMENTS + entry}


def test_an_empty_file_of_values_takes_an_override(repository):
    files = repository(chart(DELAY, "delay: 1h") | {"prod.yaml": "# nothing yet"})
    assert texts(release(files, "prod.yaml"), SOONER, [release(files)]) == {
        "prod.yaml": "# nothing yet\ndelay: 5m\n"
    }


def test_a_reader_that_overrides_the_line_is_no_obstacle(repository):
    files = repository(chart(DELAY, "delay: 1h"))
    staging = release(files, Values(Fixed({"delay": "1h"})), name="staging")
    assert texts(release(files), SOONER, [staging]) == {"chart/values.yaml": "delay: 5m"}


def test_a_reader_that_cannot_be_rendered_counts_as_changed(repository):
    files = repository(chart(DELAY, "delay: 1h"))
    refused = refusal("shared-source", proved, release(files), SOONER, [release(files, "absent")])
    assert "cannot be rendered" in str(refused)


def test_parameters_beat_the_values_in_a_block_of_text(repository):
    text = (
        "values: |\n  # why\n\n  sizes: [4xlarge]\n  delay: 1h\nset:\n- {name: delay, value: 1h}\n"
    )
    files = repository(chart(SIZES.replace("1h", "{{ .Values.delay }}")) | {"app.yaml": text})
    layers = [
        Values(Written(files, "app.yaml", (0, "values"))),
        Parameters(Written(files, "app.yaml", (0, "set"))),
    ]
    assert texts(release(files, *layers), {SIZE: ("4xlarge", "2xlarge")} | SOONER) == {
        "app.yaml": text.replace("4xlarge", "4xlarge, 2xlarge").replace("1h}", "5m}")
    }


def test_values_that_an_overlay_patches_are_overridden_in_its_patch(repository):
    head = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata:\n  name: pool\n"
    patch = f"{head}spec:\n  interval: 1m\n"
    overlays = {
        "base/kustomization.yaml": "resources: [pool.yaml]",
        "base/pool.yaml": f"{head}spec:\n  values:\n    delay: 1h\n",
        "prod/kustomization.yaml": "resources: [../base]\npatches: [{path: pool.yaml}]",
        "prod/pool.yaml": patch,
    }
    files = repository(chart(DELAY) | overlays)
    prod, base = (
        release(
            files, Values(Rendered(overlay(files, path), "HelmRelease", "pool", ("spec", "values")))
        )
        for path in ("prod", "base")
    )
    assert texts(prod, SOONER, [base]) == {"prod/pool.yaml": f"{patch}  values:\n    delay: 5m\n"}


def test_what_a_chart_makes_at_random_is_ignored(repository):
    secret = {"chart/templates/secret.yaml": "kind: Secret\ndata: {key: x{{ randAlpha 20 }} }"}
    assert texts(release(repository(chart() | secret))) == {TEMPLATE: WIDENED}


def test_a_release_that_differs_from_the_live_pool_is_refused(repository):
    unit, live = release(repository(chart())), live_pool(POOL.replace("1h", "2h"))
    assert "`spec.disruption.consolidateAfter`" in str(
        refusal("drifted-source", proved, unit, live=live)
    )


def test_a_change_that_is_merged_but_not_deployed_needs_no_edit(repository):
    assert texts(release(repository(chart(WIDENED))), live=live_pool()) == {}


def test_a_local_dependency_is_rendered_and_a_remote_one_is_named(tmp_path):
    dependencies = (
        "dependencies:\n- {name: pool, version: 1.0.0, repository: 'file://../library'}\n"
        "- {name: karpenter, version: 1.2.3, repository: 'oci://127.0.0.1/charts'}\n"
    )
    files = {
        "chart/Chart.yaml": CHART.replace("pool", "wrapper") + dependencies,
        "chart/values.yaml": "pool:\n  sizes: [4xlarge]\n",
        "library/Chart.yaml": CHART,
        "library/templates/pool.yaml": SIZES,
    }
    result = attempt(folder(tmp_path, files), [live_pool(), application(path="chart")])
    assert [change.after for change in result.files] == [b"pool:\n  sizes: [4xlarge, 2xlarge]\n"]
    assert result.verified
    assert "same values as before: `karpenter`" in result.message


def external(repository, values):
    files = repository({"prod.yaml": values})
    layers = [Values(Written(files, "prod.yaml"))]
    return Release(files, HERE, ExternalChart("pools"), "pool", layers=layers)


def test_an_external_chart_is_matched_by_shape_and_unverified(tmp_path):
    entry = f"{{requirements: [{{key: {SIZE}, operator: In, values: [4xlarge]}}]}}"
    values = f"pools:\n  batch: {entry}\n  general: {entry}\n"
    helm = {"valueFiles": ["$git/prod.yaml"]}
    deployer = application(path="", chart="pools", repoURL="https://charts.example.com", helm=helm)
    deployer["spec"]["sources"] = [
        deployer["spec"].pop("source"),
        {"repoURL": ORIGIN, "ref": "git"},
    ]
    checkout, live = folder(tmp_path, {"prod.yaml": values}), [live_pool(), deployer]
    result = attempt(checkout, live)
    assert result.files[0].after.decode() == values.replace(
        f"general: {entry}", f"general: {entry.replace('4xlarge', '4xlarge, 2xlarge')}"
    )
    assert not result.verified
    assert "Unverified: the chart `pools`" in result.message
    assert "no place in its values" in refused(attempt(checkout, live, SOONER), "source-not-found")


def test_an_external_chart_with_its_own_words_is_refused(repository):
    refusal("source-not-found", proved, external(repository, "sizes: [4xlarge]"), live=live_pool())
