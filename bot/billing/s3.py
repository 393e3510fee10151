"""An S3 prefix, or one object, as a folder. Objects are downloaded one at a time."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from bot.billing import aws
from bot.billing.folders import ListedFile, belongs_to_bill, scratch_file
from bot.model.errors import InputError
from bot.model.quantity import MIB

_ADDRESS = re.compile(r"s3://([\w.-]{3,255})(?:/(.*))?", re.ASCII | re.DOTALL)
_LISTING = {
    "NoSuchBucket": "there is no such bucket. Check its name in the export's settings.",
    "AccessDenied": "access is denied. Allow s3:ListBucket on the bucket, or use another profile.",
}
_DOWNLOADING = {
    "AccessDenied": "access is denied. Allow s3:GetObject on it, and kms:Decrypt if it has a key.",
    "InvalidObjectState": "it is archived. Restore it, or read fewer months.",
    "NoSuchKey": "it was deleted during the read. Try again.",
    "PreconditionFailed": "it was rewritten during the read. Try again.",
}


class Prefix:
    def __init__(self, source: str) -> None:
        address = _ADDRESS.fullmatch(source)
        if not address:
            raise InputError(f"{source} is not an S3 address. Write s3://BUCKET/PREFIX/EXPORT.")
        self._source = source
        self._bucket, self._key = address.groups("")
        with aws.explained(source, {}):
            self._client = aws.client("s3")

    def entries(self) -> Sequence[ListedFile]:
        # With the slash, so that cur does not take in cur-old.
        folder = self._key and self._key.removesuffix("/") + "/"
        with aws.explained(self._source, _LISTING):
            pages = self._client.get_paginator("list_objects_v2")
            below = [
                entry
                for page in pages.paginate(Bucket=self._bucket, Prefix=folder)
                for entry in _entries(page)
                if belongs_to_bill(entry.key.removeprefix(folder))
            ]
            if below or folder == self._key:
                return below
            page = self._client.list_objects_v2(Bucket=self._bucket, Prefix=self._key, MaxKeys=1)
        return [entry for entry in _entries(page) if entry.key == self._key]

    def name(self, key: str) -> str:
        return f"s3://{self._bucket}/{key}"

    @contextmanager
    def fetch(self, entry: ListedFile) -> Iterator[Path]:
        name = self.name(entry.key)
        with scratch_file(name, entry.size_bytes) as path:
            with aws.explained(name, _DOWNLOADING):
                # IfMatch: the very object that was listed, and so of the size that has room.
                got = self._client.get_object(
                    Bucket=self._bucket, Key=entry.key, IfMatch=entry.etag
                )
                with closing(got["Body"]) as body, path.open("wb") as file:
                    shutil.copyfileobj(body, file, MIB)
            yield path


def _entries(page: Any) -> Iterator[ListedFile]:
    for item in page.get("Contents", ()):
        yield ListedFile(item["Key"], item["Size"], item["LastModified"], item["ETag"])
