"""The manifest flow, and the App's own settings."""

import json
import secrets

from aiohttp import web
from yarl import URL

from tests.support.fake_github.auth import installation_json
from tests.support.fake_github.calls import ANYONE, not_found, operation

_FIELDS = {
    *("name", "url", "hook_attributes", "redirect_url", "callback_urls", "setup_url"),
    *("description", "public", "default_events", "default_permissions"),
}


async def take_form(github, request):
    """As if the person had also pressed GitHub's button."""
    manifest = json.loads((await request.post())["manifest"])
    hook = URL(manifest["hook_attributes"]["url"])
    is_valid = {"url"} <= set(manifest) <= _FIELDS and len(manifest["name"]) <= 34
    if not is_valid or hook.host in ("localhost", "127.0.0.1"):
        return web.Response(status=422, text="Invalid GitHub App configuration")
    github.manifests[code := secrets.token_hex(20)] = manifest
    back = URL(manifest["redirect_url"]).with_query(code=code, state=request.query["state"])
    return web.Response(status=302, headers={"Location": str(back)})


@operation("apps/create-from-manifest", "POST /app-manifests/{code}/conversions", ANYONE)
def convert(call):
    github = call.github
    if (manifest := github.manifests.pop(call["code"], None)) is None:
        raise not_found()
    github.permissions, github.events = manifest["default_permissions"], manifest["default_events"]
    github.hook["url"] = manifest["hook_attributes"]["url"]
    github.webhook_secret = secrets.token_hex(20) if github.makes_webhook_secret else None
    return get_app(call) | {
        "pem": github.private_key,
        "webhook_secret": github.webhook_secret,
        "client_secret": "a client secret",
    }


@operation("apps/get-authenticated", "GET /app")
def get_app(call):
    github = call.github
    return {
        "id": int(github.app_id),
        "slug": github.slug,
        "html_url": f"https://{github.host}/apps/{github.slug}",
        "permissions": github.permissions,
        "events": github.events,
        **github.asked,
    }


@operation("apps/list-installations", "GET /app/installations")
def list_installations(call):
    github = call.github
    owners = sorted({each.owner for each in github.repositories.values() if each.installed})
    return [installation_json(github, owner) for owner in call.page(owners)]


@operation("apps/get-webhook-config-for-app", "GET /app/hook/config")
def get_hook(call):
    if call.github.hook is None:
        raise not_found()
    return call.github.hook


@operation("apps/update-webhook-config-for-app", "PATCH /app/hook/config")
def update_hook(call):
    call.github.webhook_secret = call.body["secret"]
    return call.github.hook
