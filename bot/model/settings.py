from bot.model.record import Section


class Settings(Section):
    """What a user may tune in the review."""

    # One big node carries one set of DaemonSets, and takes more pods with it when it goes.
    allow_larger_nodes: bool = False
