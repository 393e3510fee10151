"""Keep the documents that were parsed most recently, up to an amount of memory."""

import threading
from collections import OrderedDict

from renderers.yaml_splice.builder import Built, build
from renderers.yaml_splice.tree import YamlError

_BYTES_PER_VALUE = 280  # a node, its offsets and its data
_BYTES_PER_DOCUMENT = 400


class DocumentCache:
    def __init__(self, most_bytes: int) -> None:
        self._free_bytes = most_bytes
        self._results: OrderedDict[str, Built | YamlError] = OrderedDict()
        self._lock = threading.Lock()

    def built(self, text: str) -> Built:
        """Parse a document, unless it is known. A failure is kept too: templates are many."""
        with self._lock:
            if (result := self._results.get(text)) is not None:
                self._results.move_to_end(text)
        if result is None:
            try:
                result = build(text)
            except YamlError as error:
                result = YamlError(str(error), error.line)  # without the parser's frames
            self._keep(text, result)
        if isinstance(result, YamlError):
            raise YamlError(str(result), result.line)
        return result

    def _keep(self, text: str, result: Built | YamlError) -> None:
        with self._lock:
            if text not in self._results:
                self._results[text] = result
                self._free_bytes -= _size(text, result)
            while self._free_bytes < 0 and len(self._results) > 1:
                self._free_bytes += _size(*self._results.popitem(last=False))


def _size(text: str, result: Built | YamlError) -> int:
    # An alias counts as all that it stands for, but takes no room for it.
    values = min(result.values, len(text)) if isinstance(result, Built) else 0
    return _BYTES_PER_DOCUMENT + 2 * len(text) + _BYTES_PER_VALUE * values
