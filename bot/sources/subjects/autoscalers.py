"""The values of Karpenter's and the Cluster Autoscaler's own charts, which are seldom in Git.

They follow `templates/deployment.yaml` of charts/karpenter in aws/karpenter-provider-aws 1.x, and
of charts/cluster-autoscaler in kubernetes/autoscaler.
"""

from msgspec.structs import replace

from bot.cluster.autoscalers import CLUSTER_AUTOSCALER_FLAGS, KARPENTER_FLAGS
from bot.model.patches import Path, Target
from bot.model.report import Autoscaler, ClusterReport
from bot.model.requests import FieldChange
from bot.model.text import code
from bot.sources.documents import Object, dig
from bot.sources.fields import FLAG_LISTS, value_of
from bot.sources.refusals import Code, Refused
from bot.sources.subjects.subject import Changes
from renderers.yaml_splice.scalars import read_plain

_POD = ("spec", "template", "spec")
_GATES = "FEATURE_GATES"
_KARPENTER_SETTINGS = {
    "BATCH_IDLE_DURATION": "batchIdleDuration",
    "BATCH_MAX_DURATION": "batchMaxDuration",
    "INTERRUPTION_QUEUE": "interruptionQueue",
    "MIN_VALUES_POLICY": "minValuesPolicy",
    "PREFERENCE_POLICY": "preferencePolicy",
    "RESERVED_ENIS": "reservedENIs",
    "VM_MEMORY_OVERHEAD_PERCENT": "vmMemoryOverheadPercent",
}


def in_known_chart(
    report: ClusterReport, target: Target, chart: Object, changes: Changes
) -> list[FieldChange] | None:
    """Return the changes as values, if this is an autoscaler's chart and it takes them all."""
    name = str(chart.get("chart")).rpartition("/")[2]
    live = {"karpenter": report.karpenter, "cluster-autoscaler": report.cluster_autoscaler}.get(
        name
    )
    if not live or target != Target("Deployment", live.name, live.namespace):
        return None
    moved = []
    for change in changes:
        translate = _for_karpenter if name == "karpenter" else _for_cluster_autoscaler
        if not (settings := translate(live, change)):
            return None
        for path, running, wanted in settings:
            _check_agrees(value_of(chart["values"], path), path, running, wanted)
            moved.append(FieldChange(("values", *path), wanted))
    return moved


def given_by(chart: Object | None, report: ClusterReport) -> Autoscaler | None:
    """Return the live autoscaler with what its chart's values set, if this is such a chart."""
    name, values = str(dig(chart, "chart")).rpartition("/")[2], dig(chart, "values")
    if name == "cluster-autoscaler" and (live := report.cluster_autoscaler):
        given = _spelt(dig(values, "extraArgs"))
        return replace(
            live, settings={flag: given[flag] for flag in CLUSTER_AUTOSCALER_FLAGS if flag in given}
        )
    if name != "karpenter" or not (live := report.karpenter):
        return None
    given, written = (
        _spelt(dig(values, "settings")),
        _spelt(dig(values, "settings", "featureGates")),
    )
    flags = {
        key: variable.lower().replace("_", "-") for variable, key in _KARPENTER_SETTINGS.items()
    }
    settings: dict[str, str | None] = {flags[key]: given[key] for key in flags if key in given}
    gates = _gates(live.settings.get("feature-gates"))
    gates |= {gate[:1].upper() + gate[1:]: value for gate, value in written.items()}
    settings["feature-gates"] = ",".join(f"{gate}={value}" for gate, value in gates.items())
    return replace(
        live, settings={flag: settings[flag] for flag in KARPENTER_FLAGS if flag in settings}
    )


def _spelt(values: object) -> dict[str, str]:
    entries = values.items() if isinstance(values, dict) else ()
    return {
        str(key): str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in entries
        if value is not None
    }


# A key of the values, what the live Deployment shows of it, and its new value.
_Setting = tuple[Path, str | None, object]


def _for_karpenter(live: Autoscaler, change: FieldChange) -> list[_Setting]:
    match change.path[len(_POD) :]:
        case ("containers", _, "env", variable, "value") if variable == _GATES:
            old, new = _gates(live.settings.get("feature-gates")), _gates(change.value)
            if not old or old.keys() != new.keys():
                return []  # the chart lists the gates of its version, and no others
            changed = [gate for gate in new if new[gate] != old[gate]] or list(new)[:1]
            return [
                (
                    ("settings", "featureGates", gate[0].lower() + gate[1:]),
                    old[gate],
                    new[gate] == "true",
                )
                for gate in changed
            ]
        case ("containers", _, "env", variable, "value") if variable in _KARPENTER_SETTINGS:
            running = live.settings.get(variable.lower().replace("_", "-"))
            return [(("settings", _KARPENTER_SETTINGS[variable]), running, change.value)]
        case ("containers", "controller", "resources", *rest):
            return [(("controller", "resources", *rest), None, change.value)]
        case ("nodeSelector", *rest):
            return [(("nodeSelector", *rest), None, change.value)]
    return []


def _for_cluster_autoscaler(live: Autoscaler, change: FieldChange) -> list[_Setting]:
    match change.path[len(_POD) :]:
        case ("containers", _, holder, flag) if holder in FLAG_LISTS and change.value is not None:
            name, plain = flag.lstrip("-"), read_plain(change.value)
            value = plain if str(plain).lower() == change.value else change.value
            return [(("extraArgs", name), live.settings.get(name), value)]
        case ("containers", _, "resources", *rest):
            return [(("resources", *rest), None, change.value)]
        case ("nodeSelector", *rest):
            return [(("nodeSelector", *rest), None, change.value)]
    return []


def _gates(text: object) -> dict[str, str]:
    pairs = (part.strip().partition("=") for part in str(text or "").split(","))
    return {name: value.lower() for name, _, value in pairs if name}


def _check_agrees(given: object, path: Path, running: str | None, wanted: object) -> None:
    spellings = {str(value).lower() for value in (running, wanted)}
    if given is not None and running is not None and str(given).lower() not in spellings:
        cause = (
            f"The chart is given {code(given)} for {code('.'.join(path))}, but runs with "
            f"{code(running)}. Bring them into line first."
        )
        raise Refused(Code.DRIFTED, cause)
