"""A digest of what some sentences say, less their figures and names."""

import hashlib
import re
from collections.abc import Iterable

_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)")
# Words that come and go with the length of a list, a number or a duration.
_GRAMMAR = re.compile(
    r"and|more|an?|one|is|are|has|have|was|were|do|does|it|its|they|them|their|th(is|ese|at|ose)"
    r"|(second|minute|hour|day|week)s?"
)


def gist(sentences: Iterable[str]) -> str:
    """A word for each, so that one that is new can be told from one that has gone."""
    skeletons = (_skeleton(sentence).encode() for sentence in sentences if sentence)
    return " ".join(sorted({hashlib.sha256(each).hexdigest()[:8] for each in skeletons}))


def _skeleton(sentence: str) -> str:
    words = re.findall(r"\w+", _CODE_SPAN.sub(" ", sentence).lower())
    return " ".join(
        re.sub("(ies|y|e?s|e)$", "", word)
        for word in words
        if word.isalpha() and not _GRAMMAR.fullmatch(word)
    )
