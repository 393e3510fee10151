class GitHubError(Exception):
    """Something could not be done on GitHub. The message holds no secret and is shown as it is."""

    def __init__(
        self,
        message: str,
        *,
        transient: bool = False,
        status: int | None = None,
        retry_after_seconds: float | None = None,
    ) -> None:
        super().__init__(message)
        self.transient = transient  # the same work may succeed later, with nobody's help
        self.status = status
        self.retry_after_seconds = retry_after_seconds

    @property
    def is_gone(self) -> bool:
        """Tell whether what was asked for is absent, deleted or switched off."""
        return self.status in (404, 410)


class WebhookError(Exception):
    """A delivery that we refuse, with the HTTP status to answer."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status
