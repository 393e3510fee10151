"""The last line of a description and of the dashboard."""

# Never at the start of a line, where a bot would take it for a command.
COMMANDS = (
    "Comment `/nodeopt` followed by `recheck`, `explain NODE`, `ignore`, `snooze 30d` or `help`."
)
OF_A_PULL_REQUEST = (
    "Closing this declines its parts. Comment `/nodeopt` followed by `skip PART`, `unskip PART`, "
    "`recheck`, `explain NODE`, `ignore`, `snooze 30d` or `help`."
)
