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
    """Their order does not count."""
    skeletons = sorted(_skeleton(sentence) for sentence in sentences if sentence)
    return hashlib.sha256("\n".join(skeletons).encode()).hexdigest()[:16]


def _skeleton(sentence: str) -> str:
    words = re.findall(r"\w+", _CODE_SPAN.sub(" ", sentence).lower())
    return " ".join(
        re.sub("(ies|y|e?s|e)$", "", word)
        for word in words
        if word.isalpha() and not _GRAMMAR.fullmatch(word)
    )
