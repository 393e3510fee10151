import pytest

from bot.sources.files import Files
from bot.sources.formats.terraform.layout import Layout
from bot.sources.formats.terraform.roots import Root
from bot.sources.formats.terraform.values import ValueKind
from tests.sources.cases import folder


@pytest.fixture
def plan(tmp_path):
    def run(expression, *locals_):
        text = "\n".join(
            ["locals {", *locals_, "}", 'resource "a" "b" {', f"v = {expression}", "}"]
        )
        return Root(Layout(Files(folder(tmp_path, {"main.tf": text})), ("a",)), "").plan({})

    return run


def value_in(plan):
    return plan.resources["a.b"].settings.get("v")


def doubled(first, step):
    later = (f"c{n + 1} = {step.replace('@', f'local.c{n}')}" for n in range(40))
    return "local.c40", f"c0 = {first}", *later


@pytest.mark.parametrize("call", ['one("a")', 'element("a", 0)', 'concat("a")', "concat({a = 1})"])
def test_text_or_a_map_in_place_of_a_list_gives_an_unknown(plan, call):
    assert value_in(plan(call)).is_unknown


def test_escapes_end_with_their_string(plan):
    found = value_in(plan(r'["%%{", "$${", "}", "\U0001F642"]'))
    assert found.plain == ["%{", "${", "}", "🙂"]


@pytest.mark.parametrize("escape", [r"\ud800", r"\Uffffffff"])
def test_an_escape_that_is_no_character_is_refused(plan, escape):
    assert "cannot be parsed" in str(plan(f'file("{escape}")').failure)


@pytest.mark.parametrize(
    ("first", "step"), [("true", "@ == @"), ("[]", "concat(@, @)"), ("{}", "merge(@, @)")]
)
def test_a_value_that_is_used_twice_at_each_step_keeps_each_site_once(plan, first, step):
    sites = value_in(plan(*doubled(first, step))).sites
    assert [site.kind for site in sites] == [ValueKind.LITERAL, ValueKind.REFERENCE]


def test_unknown_text_that_doubles_at_each_step_is_given_up(plan):
    assert "takes too long" in str(plan(*doubled("var.unset", '"${@}${@}"')).failure)


def test_a_large_value_costs_steps_in_each_instance_that_keeps_it(plan):
    assert plan("local.big\ncount = 20", "big = range(1000)").run.steps > 20 * 1000


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1 == true", False),
        ('alltrue(["false"])', False),
        ("sort([10, 9])", ["10", "9"]),
        ('dirname("a")', "."),
        ('"2" + 1', 3),
        ('true ? 1 : "a"', "1"),
        ('true ? 1 : "a${var.unset}"', "1"),
        ('true ? "a" : var.unset', "a"),
        ('true ? "a" : [][0]', "a"),
        ("[{a = [1, 2]}, {a = [3]}].*.a[0]", [1, 2]),
        ('" a ${~ "b" ~} c"', " abc"),
        ('yamldecode("{mode: 0644, size: 3}").size', 3),
    ],
)
def test_types_are_converted_as_terraform_does(plan, expression, expected):
    assert repr(value_in(plan(expression)).plain) == repr(expected)
