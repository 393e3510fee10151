"""What this process has counted since it started."""

from prometheus_client import Counter, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

JOB_FAILURES = Counter(
    "nodeopt_job_failures_total", "Tries of a job that failed.", ["kind"], registry=None
)
# A series that first appears at 1 shows no increase.
for _kind in ("review", "notice", "redeliver", "prune"):
    JOB_FAILURES.labels(_kind)

REQUESTS = Counter(
    "nodeopt_http_requests_total", "Requests answered.", ["route", "status"], registry=None
)
REQUEST_SECONDS = Histogram(
    "nodeopt_http_request_duration_seconds",
    "Time to answer a request.",
    ["route"],
    buckets=(0.01, 0.05, 0.25, 1, 5, 10, 60),
    registry=None,
)
