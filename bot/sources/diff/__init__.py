"""What a change does to one cluster's objects: render before and after, and compare.

`revisions` and `sides` put both sides on disk, and `repositories` runs the steps: rule files out
(`relevance`), pair the sources (`matching`), find the cluster's own (`cluster_sources`), compare
what they render (`comparison`), and find each object's lines (`lines`, `spans`).
`workloads` takes the same steps for what runs on the pools, and keeps what decides `placement`.
"""

from bot.sources.diff.manifest import difference_from
from bot.sources.diff.repositories import difference_of

__all__ = ["difference_from", "difference_of"]
