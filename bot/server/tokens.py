"""A cluster's or a bill's token. The server knows only its hash."""

import hashlib
import secrets


def new_token(kind: str) -> str:
    """Return a random token. Its prefix tells a person, or a secret scanner, what has leaked."""
    return f"nodeopt_{kind}_{secrets.token_hex(32)}"


def token_hash(token: str) -> str:
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()
