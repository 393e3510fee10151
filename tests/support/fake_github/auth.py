"""The App, its JWT, and installation tokens with their scope and permissions."""

import functools
import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from ruamel.yaml import YAML

from tests.support.fake_github.calls import ANYONE, Refused, not_found, operation
from tests.support.outside import ROOT

MANIFEST = YAML(typ="safe").load(ROOT / "app.yml")
_LEVELS = [None, "read", "write"]


@dataclass
class Token:
    repositories: list
    permissions: dict
    expires: float
    installation: int


def new_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


app_key = functools.cache(new_key)


def pem(key):
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    ).decode()


def authorize(call, permission):
    scheme, _, secret = call.request.headers.get("Authorization", "").partition(" ")
    if permission == ANYONE and not scheme:
        return
    if permission is None:
        _verify_jwt(call.github, secret if scheme.lower() == "bearer" else "")
        return
    token = call.github.tokens.get(secret)
    if token is None or token.expires < time.time():
        raise Refused(401, "Bad credentials")
    call.quota = call.github.quotas[token.installation]
    call.quota.spend()
    if call.repository not in token.repositories or not call.repository.installed:
        raise not_found()
    if installation_id(call.github, call.repository.owner) != token.installation:
        raise not_found()  # transferred since
    if not _allows(token.permissions, *permission.split("=")):
        headers = {"X-Accepted-GitHub-Permissions": permission}
        raise Refused(403, "Resource not accessible by integration", headers=headers)
    if call.repository.archived and permission.endswith("write"):
        raise Refused(403, "Repository was archived so is read-only.")


def _allows(permissions, name, level):
    return _LEVELS.index(permissions.get(name)) >= _LEVELS.index(level)


def _verify_jwt(github, token):
    try:
        claims = jwt.decode(
            token,
            app_key().public_key(),
            algorithms=["RS256"],
            issuer=github.app_id,
            options={"require": ["iat", "exp"]},
        )
    except jwt.PyJWTError:
        raise Refused(401, "A JSON web token could not be decoded") from None
    if claims["exp"] > time.time() + 600:
        raise Refused(401, "'Expiration time' claim ('exp') is too far in the future")


def installation_id(github, owner):
    return github.installations.setdefault(owner, 70 + len(github.installations))


def installation_json(github, owner):
    id = installation_id(github, owner)
    return {
        "id": id,
        "account": {"login": owner},
        "html_url": f"https://{github.host}/organizations/{owner}/settings/installations/{id}",
        "permissions": github.permissions,
        "events": github.events,
        "suspended_at": github.suspended_at,
    }


@operation("apps/get-repo-installation", "GET /repos/{owner}/{repo}/installation")
def get_installation(call):
    if call.repository is None or not call.repository.installed:
        raise not_found()
    return installation_json(call.github, call.repository.owner)


@operation("apps/create-installation-access-token", "POST /app/installations/{id}/access_tokens")
def create_token(call):
    github, body = call.github, call.body or {}
    installed = [
        repository
        for repository in github.repositories.values()
        if repository.installed and installation_id(github, repository.owner) == int(call["id"])
    ]
    if not installed:
        raise not_found()
    asked = {*map(str.lower, body.get("repositories", ())), *body.get("repository_ids", ())}
    scope = [each for each in installed if not asked or asked & {each.name.lower(), each.id}]
    if len(scope) < len(asked):
        raise Refused(422, "A repository does not exist or is not accessible to the installation.")
    permissions = body.get("permissions", github.permissions)
    if not all(_allows(github.permissions, *each) for each in permissions.items()):
        raise Refused(422, "The permissions requested are not granted to this installation.")
    secret = f"ghs_{github.app_id}_{secrets.token_urlsafe(48)}"
    expires = time.time() + github.token_seconds
    token = github.tokens[secret] = Token(scope, permissions, expires, int(call["id"]))
    expires_at = datetime.fromtimestamp(token.expires, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {"token": secret, "expires_at": expires_at, "permissions": permissions}
