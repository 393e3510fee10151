"""Small changes to valid input, most of which keep its structure."""

import json
import re

words = str.split

NUMBERS = (
    *words("0 -0 -1 1 2 7 0.5 -0.5 1e-9 1e-30 1e-999999 1e9 1e15 1e30 1e99 1e308 1e999999"),
    *words("NaN sNaN Infinity -Infinity .inf .nan 0x10 0o7 1_0 ٣ ² 1e+ 00"),
    *map(str, (2**31 - 1, 2**31, 2**53, 2**63 - 1, 2**63, -(2**63), 2**64, 10**40)),
    "9" * 400,
    "9" * 5000,
    "0x" + "f" * 5000,
    "0." + "0" * 5000 + "1",
)
CHARACTERS = "\0\t\r\n\x1b\x7f\x85\xa0\u2028\u202e\ufeff\uffff\ud800\udc80éİ\u017f\u212a常🙂\\\"'`"
TIMES = (
    "0001-01-01T00:00:00Z",
    "0001-01-01T00:00:00+23:59",
    "1970-01-01T00:00:00Z",
    "2018-01-01T00:00:00Z",
    "2026-09-08T12:00:00",
    "2026-09-08T12:00:00-23:59",
    "2026-09-09T12:00:00.999999Z",
    "2199-12-31T23:59:59Z",
    "9999-12-31T23:59:59Z",
    "9999-12-31T23:59:59-23:59",
)
DAYS = ("0001-01-01", "2018-01-01", "2026-08-31", "2026-09-01", "2026-10-01", "9999-12-31")
WORDS = (
    *("", " ", "Never", "true", "0s", "-1h", "2562047h", "100%", "-5%", "1e99%", "NaN%", "9Ei"),
    *("* * 31 2 *", "@every 1s", "*/0 * * * *", "a/b/c", "a.", "x" * 5000),
)

_TOKEN = re.compile(r"\d[\d.]*|\w+|\s+|.", re.DOTALL)
_TIME = re.compile(r"\d{4}-\d\d-\d\d(T.*)?")
_JSON_NUMBERS = [each for each in NUMBERS if re.fullmatch(r"-?(0|[1-9][0-9]*)([.e].*\d)?", each)]
# Stands for JSON that `json` cannot write, until `as_json` puts it in.
_RAW = "raw-json:"
_ODD_VALUES = (None, True, 0, "", [], {}, [None], [[]], {"": {}})
_NESTS = [_RAW + "[" * depth + "]" * depth for depth in (20, 600, 3000)]


def text(rng, original, pieces=(), longest=65_536):
    """One to three tokens replaced, added, dropped or repeated. `pieces` are the language's own."""
    tokens = _TOKEN.findall(original) or [""]
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        at, way = rng.randrange(len(tokens)), rng.random()
        if way < 0.2:
            numeric = [index for index, token in enumerate(tokens) if token[:1].isdigit()]
            tokens[rng.choice(numeric or [at])] = rng.choice(NUMBERS)
        elif way < 0.35:
            tokens[at] += rng.choice(CHARACTERS)
        elif way < 0.5:
            tokens[at] = rng.choice(["", rng.choice(tokens)])
        elif way < 0.53:
            run = rng.choice([*pieces, "".join(tokens[at : at + rng.randint(1, 4)])])
            tokens[at] += run * min(rng.choice((2, 30, 1000, 30_000)), longest // (len(run) + 1))
        else:
            tokens[at] = rng.choice(["", tokens[at]]) + rng.choice(pieces or WORDS)
    return "".join(tokens)[:longest]


def tree(rng, original):
    """A copy of JSON data with one to three fields changed, in one place or wherever they occur."""
    data = json.loads(json.dumps(original))
    fields = {}
    for path, parent, key in _slots(data):
        fields.setdefault(path, []).append((parent, key))
    # By field, so that the many labels and pods do not crowd out the one budget.
    for path in rng.sample(list(fields), min(rng.choice((1, 1, 2, 3)), len(fields))):
        slots = [(parent, key) for parent, key in fields[path] if _holds(parent, key)]
        if slots:
            parent, key = rng.choice(slots)
            new = _changed(rng, parent[key])
            for each, name in slots if rng.random() < 0.3 else [(parent, key)]:
                each[name] = new
    return data


def as_json(data):
    return re.sub(f'"{_RAW}([^"]*)"', r"\1", json.dumps(data))


def as_bytes(written):
    """A surrogate becomes bytes that are not UTF-8."""
    return written.encode(errors="surrogatepass")


def _slots(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            step = key if isinstance(value, dict) else _kind_of(value[key])
            yield (*path, step), value, key
            yield from _slots(value[key], (*path, step))


def _kind_of(item):
    return item.get("kind") if isinstance(item, dict) else None


def _holds(parent, key):
    return key in parent if isinstance(parent, dict) else key < len(parent)


def _changed(rng, value):
    if rng.random() < 0.1 or value is None:
        return rng.choice([*_ODD_VALUES, *_NESTS, *TIMES[:2], _RAW + rng.choice(_JSON_NUMBERS)])
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return _RAW + rng.choice(_JSON_NUMBERS)
    if isinstance(value, str):
        return _changed_text(rng, value)
    if isinstance(value, list):
        return rng.choice([[], value[1:], value[::-1], value + value[:1], value + value])
    key = rng.choice([*value, ""])
    if rng.random() < 0.1:
        return value | {"unknown": rng.choice([*_NESTS, _RAW + "1e999999"])}
    others = {name: item for name, item in value.items() if name != key}
    return rng.choice([others, others, others | {text(rng, key, longest=300): value.get(key)}])


def _changed_text(rng, value):
    if moment := _TIME.fullmatch(value):
        return rng.choice(TIMES if moment[1] else DAYS)
    if re.fullmatch(r"[\d.]+", value):
        return rng.choice(NUMBERS)
    return rng.choice(WORDS) if rng.random() < 0.4 else text(rng, value, longest=6000)
