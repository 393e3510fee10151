"""A bucket's worth of billing exports, in each layout that AWS delivers."""

import json
import os
import zipfile

import pytest

from bot.billing.read import read_bill
from bot.model.errors import InputError
from tests.support.bills import on_demand, write_bill

OLD_RUN = "f0000000-0000-4000-8000-000000000000"  # UUIDs do not sort by time
NEW_RUN = "10000000-0000-4000-8000-000000000000"

_RANGE = "cur/main/2026{month:02}01-2026{next:02}01"
_PERIOD = "BILLING_PERIOD=2026-{month:02}"
# The folder of the chunks, that of the manifest, and the chunks' suffix.
LAYOUTS = {
    "versioned": (_RANGE + "/{run}", _RANGE, ".csv.gz"),
    "zipped": (_RANGE + "/{run}", _RANGE, ".csv.zip"),
    "overwrite": (_RANGE, _RANGE, ".csv.gz"),
    "athena": ("cur/main/main/year=2026/month={month}", _RANGE, ".snappy.parquet"),
    "export": (f"cur/main/data/{_PERIOD}", f"cur/main/metadata/{_PERIOD}", ".csv.gz"),
    "export-new": (f"cur/main/data/{_PERIOD}/{{run}}", f"cur/main/metadata/{_PERIOD}", ".csv.gz"),
    "export-lower": (
        f"cur/main/data/{_PERIOD.lower()}/{{run}}",
        f"cur/main/metadata/{_PERIOD.lower()}",
        ".csv.gz",
    ),
}


def deliver(bucket, layout, chunk_hours, *, month=9, run=NEW_RUN, written=None):
    """Write a delivery with a chunk for each number of hours. Returns its manifest and chunks."""
    data, metadata, suffix = (
        part.format(month=month, next=month + 1, run=run) for part in LAYOUTS[layout]
    )
    keys = [f"{data}/main-{number:05}{suffix}" for number in range(1, len(chunk_hours) + 1)]
    for number, (key, hours) in enumerate(zip(keys, chunk_hours, strict=True)):
        row = on_demand(day=f"2026-{month:02}-01", resource=f"i-{number}", quantity=str(hours))
        if suffix == ".csv.zip":
            plain = write_bill((bucket / key).with_suffix(""), [row])
            write_zip(bucket / key, {plain.name: plain.read_bytes()})
            plain.unlink()
        else:
            write_bill(bucket / key, [row])
        if written:
            os.utime(bucket / key, (written, written))
    listed = {"reportKeys": [f"/{key}" for key in keys]}
    if layout.startswith("export"):
        listed = {"dataFiles": [f"s3://bills/{key}" for key in keys]}
    manifest = bucket / metadata / "main-Manifest.json"
    copies = [bucket / metadata / run / manifest.name] if data.endswith(run) else []
    for path in (manifest, *copies):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(listed))
    return manifest, [bucket / key for key in keys]


def write_zip(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def files_of(folder):
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def hours_by_month(*sources, **options):
    bill = read_bill([str(source) for source in sources], **options)
    return {month.month.month: sum(row.hours for row in month.usage) for month in bill.months}


def refusal(*sources, **options):
    with pytest.raises(InputError) as raised:
        hours_by_month(*sources, **options)
    assert "\n" not in str(raised.value)
    return str(raised.value)
