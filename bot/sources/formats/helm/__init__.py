"""A Helm release as a unit.

Release(files, place, Chart(files, "charts/pool"), "capacity", "karpenter", layers=(
    Values(Written(files, "envs/prod.yaml")),
    Values(Written(files, "app.yaml", (*helm, "valuesObject"))),
    Parameters(Written(files, "app.yaml", (*helm, "parameters"))),
))
"""

from bot.sources.formats.helm.charts import Chart, ExternalChart
from bot.sources.formats.helm.layers import Layer, Parameters, Values
from bot.sources.formats.helm.release import Release

__all__ = ["Chart", "ExternalChart", "Layer", "Parameters", "Release", "Values"]
