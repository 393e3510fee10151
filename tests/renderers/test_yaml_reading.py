import json

import pytest

from renderers.yaml_splice import YamlError, cache, documents, line_of, load, put
from renderers.yaml_splice.nodes import parse


@pytest.fixture
def parsed(monkeypatch):
    """Each text that reaches the parser."""
    texts, build = [], cache.build
    monkeypatch.setattr(cache, "build", lambda text: texts.append(text) or build(text))
    return texts


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_places_count_characters_of_the_whole_text(mark, newline):
    text = mark + "é: 常 # 🙂 \udce9\nb: |\n  ü\n---\n🙂: [x, 'ö']\n".replace("\n", newline)
    scalars = [text[node.start : node.end] for node in parse(text).walk() if not node.children]
    assert scalars == ["常", f"|{newline}  ü", "x", "'ö'"]
    assert line_of(text, (1, "🙂")) == 5


@pytest.mark.parametrize(
    "own",
    [
        ["a: 1\n", "--- # c\n", "--- [b]"],
        ["# c\n\n---\na: |\n  ---\n---x: 1\n", "---\r\nb: 2\r\n"],
        ["%YAML 1.1\n---\na: 1\n...\n", "%YAML 1.1\n# c\n---\nb: 2\n"],
    ],
)
def test_each_document_has_its_own_text(own):
    assert documents("".join(own)) == own


def test_an_error_names_its_line_in_the_whole_text():
    for lead, line in [("", 3), ("a: 1\n", 4), ("a: 1\nb: 2\n", 5)]:
        with pytest.raises(YamlError) as refusal:
            load(lead + "---\nk: 1\nk: 2\n")
        assert refusal.value.line == line


def test_the_limit_on_aliases_is_for_all_documents_together():
    bomb = "---\na0: &a0 [x, x]\n"
    bomb += "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(14))
    assert load(bomb)
    with pytest.raises(YamlError, match="expand too far"):
        load(bomb * 10)


def test_json_may_spell_an_emoji_as_two_escapes():
    data = {"🙂": "a 🙂", "b": "\\ud83d\\ude42"}
    assert load(json.dumps(data)) == [data]


def test_a_splice_parses_only_its_own_result(parsed):
    text = "".join(f"---\nspliced: {number}\n" for number in range(100))
    load(text)
    parsed.clear()
    after = put(text, (50, "spliced"), "x")
    assert (load(after)[50], line_of(after, (99, "spliced"))) == ({"spliced": "x"}, 200)
    assert parsed == ["---\nspliced: x\n"]


def test_thousands_of_small_files_are_each_parsed_once(parsed):
    texts = [f"small: {number}\n" for number in range(4000)]
    for text in texts * 2:
        load(text)
    assert parsed == texts


def test_the_cache_forgets_what_was_used_longest_ago(parsed):
    small = cache.DocumentCache(most_bytes=3000)  # room for two
    for name in "abacab":
        small.built(f"{name}: 1")
    assert [text[0] for text in parsed] == [*"abcb"]
