from typing import Annotated

from msgspec import Meta

from bot.model.record import Section


class Settings(Section):
    """What a user may tune in the review."""

    # One big node carries one set of DaemonSets, and takes more pods with it when it goes.
    allow_larger_nodes: bool = False
    # Licences and agents that are charged by the node, in the bill's currency.
    node_fee_hourly: Annotated[float, Meta(ge=0, le=1000, description="a number such as 0.03")] = 0
