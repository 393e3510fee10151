"""With a chart that is not pulled, only values that agree with the cluster are edited."""

from textwrap import indent

import pytest

from renderers.yaml_splice import load
from tests.sources.cases import refused
from tests.sources.objects import (
    APP,
    BARE,
    BASKET,
    BUDGET,
    CHART,
    RESOURCES,
    SCALER,
    SMALLER,
    deployer,
    edit,
    live,
    texts,
)

pytestmark = pytest.mark.usefixtures("programs")

KARPENTER = BARE.replace("registry.example.com/basket", "example.com/karpenter/controller") + (
    "          env:\n"
    "            - {name: FEATURE_GATES, value: 'SpotToSpotConsolidation=false,NodeRepair=true'}\n"
)
GATE = [f"{APP}.env[FEATURE_GATES].value=SpotToSpotConsolidation=true,NodeRepair=true"]
GATED = {"settings": {"featureGates": {"spotToSpotConsolidation": True}}}
AUTOSCALER = (
    BARE.replace("/basket", "/cluster-autoscaler") + "          command: [./cluster-autoscaler]\n"
)


def under(*keys, text=RESOURCES):
    return "".join(f"{key}:\n{indent(text, '  ')}" for key in keys)


@pytest.fixture
def attempt(tmp_path):
    def run(values, running=BASKET, settings=SMALLER, unset=(), chart="shop", others=()):
        helm = {"helm": {"valuesObject": load(values)[0]}} if values else {}
        app = deployer(
            path="",
            chart=chart,
            targetRevision="1.0.0",
            **helm,
            repoURL="https://charts.example.com",
        )
        result = edit(tmp_path, {"app.json": app}, [live(running), app, *others], settings, unset)
        if not hasattr(result, "files"):
            return result
        source = load(texts(result, verified=False)["app.json"])[0]["spec"]["source"]
        return source["helm"]["valuesObject"]

    return run


def test_the_one_block_that_agrees_is_edited(attempt):
    other = under("sweeper", text=RESOURCES.replace("1Gi", "2Gi"))
    wanted = under("web", text=RESOURCES.replace("500m", "250m")) + other
    assert attempt(under("web") + other) == load(wanted)[0]


@pytest.mark.parametrize(
    ("values", "others", "code"),
    [
        (under("web", "sweeper"), [], "unsupported-source"),
        (under("web"), [live(BASKET.replace("basket", "sweeper"))], "unsupported-source"),
        (under("web", text=RESOURCES.replace("1Gi", "2Gi")), [], "source-not-found"),
        ("cpu: 500m\n", [], "source-not-found"),
        ("resources: {}\n", [], "source-not-found"),
    ],
    ids=["two blocks", "two workloads", "another size", "the chart's own words", "no evidence"],
)
def test_anything_less_sure_is_refused_with_the_way_to_pull_the_chart(
    attempt, values, others, code
):
    assert "chart_hosts" in refused(attempt(values, others=others), code)


def test_a_budgets_old_field_is_nulled_since_the_chart_may_default_it(attempt):
    values = attempt(
        "pdb: {minAvailable: 2}", BUDGET, ["spec.maxUnavailable=1"], ["spec.minAvailable"]
    )
    assert values == {"pdb": {"minAvailable": None, "maxUnavailable": 1}}


def test_an_hpa_is_known_by_its_range(attempt):
    values = attempt(
        "a: {minReplicas: 4, maxReplicas: 9}\nb: {minReplicas: 4}\n", SCALER, ["spec.minReplicas=2"]
    )
    assert values == {"a": {"minReplicas": 4, "maxReplicas": 9}, "b": {"minReplicas": 2}}


@pytest.mark.parametrize(
    "values", ["", "settings: {featureGates: {spotToSpotConsolidation: false}}"]
)
def test_karpenters_gate_is_set_from_knowledge_of_its_chart(attempt, values):
    assert attempt(values, KARPENTER, GATE, chart="karpenter") == GATED


def test_a_gate_that_this_karpenter_lacks_is_refused(attempt):
    refused(
        attempt("a: 1", KARPENTER, [f"{GATE[0]},Future=true"], chart="karpenter"),
        "source-not-found",
    )


def test_another_chart_is_not_taken_for_karpenters(attempt):
    refused(attempt("a: 1", KARPENTER, GATE), "source-not-found")


def test_the_cluster_autoscalers_flag_goes_in_its_extra_arguments(attempt):
    settings = [f"{APP}.command[--scale-down-utilization-threshold]=0.65"]
    values = attempt("extraArgs: {v: 4}", AUTOSCALER, settings, chart="cluster-autoscaler")
    assert values == {"extraArgs": {"v": 4, "scale-down-utilization-threshold": 0.65}}


def test_a_wrapper_chart_passes_the_gate_under_its_dependencys_alias(tmp_path):
    dependency = "dependencies:\n- {name: karpenter, alias: core, version: 1.6.0, repository: 'oci://example.com/x'}\n"
    files = {"prod/Chart.yaml": CHART + dependency, "prod/values.yaml": "core:\n  replicas: 2\n"}
    result = edit(tmp_path, files, [live(KARPENTER), deployer()], GATE)
    assert load(texts(result, verified=False)["prod/values.yaml"]) == [
        {"core": {"replicas": 2} | GATED}
    ]


@pytest.mark.parametrize("key", ["cpuRequests", "requests_cpu"])
def test_a_flat_key_that_agrees_is_edited(attempt, key):
    after = attempt(f"java: {{{key}: 500m, memoryRequests: 1Gi}}")
    assert after == {"java": {key: "250m", "memoryRequests": "1Gi"}}


@pytest.mark.parametrize("keys", ["memoryRequests: 1Gi", "cpuRequests: 500m, memoryRequests: 2Gi"])
def test_a_flat_key_is_not_made_up_nor_edited_beside_one_that_differs(attempt, keys):
    refused(attempt(f"java: {{{keys}}}"), "source-not-found")


def test_resources_may_have_a_part_for_each_workload(attempt):
    parts = under("basket") + under("till", text=RESOURCES.replace("1Gi", "2Gi"))
    parts = parts.replace("  resources:\n", "")
    after = attempt(under("resources", text=parts))["resources"]
    assert [part["requests"]["cpu"] for part in after.values()] == ["250m", "500m"]


def test_a_neighbour_with_the_same_values_under_its_own_key_is_no_rival(attempt):
    others = [live(BASKET.replace("name: basket", "name: basket-sweeper"))]
    after = attempt(RESOURCES + under("sweeper"), others=others)
    assert after == load(RESOURCES.replace("500m", "250m") + under("sweeper"))[0]


def test_a_neighbour_whose_own_key_lacks_the_field_may_inherit_it(attempt):
    others = [live(BASKET.replace("name: basket", "name: basket-sweeper"))]
    own = under("sweeper", text=RESOURCES.replace("    cpu: 500m\n", ""))
    refused(attempt(RESOURCES + own, others=others), "unsupported-source")
