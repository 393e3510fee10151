"""AWS clients, and what to tell the user when AWS says no. Import this only to use it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from bot.model.errors import InputError

Client = Any  # boto3 builds its clients at run time

_SIGN_IN = "Sign in (`aws sso login`), or set AWS_PROFILE to a profile that works."
_REJECTED = f"AWS rejected the credentials as wrong or expired. {_SIGN_IN}"
_THROTTLED = "AWS is throttling requests, and retries did not help. Try again in a few minutes."
_CAUSES = {
    "ExpiredToken": _REJECTED,
    "ExpiredTokenException": _REJECTED,
    "InvalidAccessKeyId": _REJECTED,
    "InvalidClientTokenId": _REJECTED,
    "InvalidSignatureException": _REJECTED,
    "InvalidToken": _REJECTED,
    "SignatureDoesNotMatch": _REJECTED,
    "UnrecognizedClientException": _REJECTED,
    "LimitExceededException": _THROTTLED,
    "RequestLimitExceeded": _THROTTLED,
    "SlowDown": _THROTTLED,
    "Throttling": _THROTTLED,
    "ThrottlingException": _THROTTLED,
}
_NO_CREDENTIALS = (
    exceptions.CredentialRetrievalError,
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.ProfileNotFound,
    exceptions.SSOError,
    exceptions.TokenRetrievalError,
)


def client(service: str, region: str | None = None) -> Client:
    session = boto3.Session()
    # By default any will do: S3 redirects to the bucket's, and Cost Explorer has only one.
    region = region or session.region_name or "us-east-1"
    return session.client(service, region, config=Config(retries={"mode": "standard"}))


@contextmanager
def explained(name: str, causes: Mapping[str, str]) -> Iterator[None]:
    """Turn any failure into an `InputError`. `causes` has this call's messages, by error code."""
    try:
        yield
    except (exceptions.ClientError, exceptions.BotoCoreError) as error:
        raise InputError(f"Cannot read {name}: {_cause(error, causes)}") from error


def _cause(error: Any, causes: Mapping[str, str]) -> str:
    detail = " ".join(str(error).split()).rstrip(".")
    if isinstance(error, exceptions.ClientError):
        code = error.response.get("Error", {}).get("Code", "")
        return causes.get(code) or _CAUSES.get(code) or f"{detail}. Check the source and try again."
    if isinstance(error, _NO_CREDENTIALS):
        return f"there are no AWS credentials ({detail}). {_SIGN_IN}"
    return f"{detail}. Check the network and your AWS settings."
