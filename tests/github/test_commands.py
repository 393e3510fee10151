import pytest

from bot.github.commands import Command, find_command


@pytest.mark.parametrize(
    "comment",
    [
        "/nodeopt recheck",
        "  /NodeOpt   Recheck  \r\n",
        "The report is newer now.\r\n/nodeopt recheck\r\nThanks!",
        "> an old remark\n\n/nodeopt recheck",
        "<div><![odd]></div>\n\n/nodeopt recheck",
        "```\ncode\n```\n/nodeopt recheck",
    ],
)
def test_a_command_on_a_line_of_its_own_counts(comment):
    assert find_command(comment) == Command("recheck")


@pytest.mark.parametrize(
    "comment",
    [
        "",
        "/nodeoptimist",
        "Try /nodeopt recheck",
        "> /nodeopt recheck",
        "> She wrote:\n/nodeopt recheck",
        "- /nodeopt recheck",
        "`/nodeopt recheck`",
        "`a` /nodeopt recheck",
        "`a\n/nodeopt recheck\nb`",
        "Type <code>\n/nodeopt recheck\n</code>",
        "    /nodeopt recheck",
        "```\n/nodeopt recheck\n```",
        "~~~\n\n/nodeopt recheck",
        "<!--\n\n/nodeopt recheck\n\n-->",
        "<pre>\n\n/nodeopt recheck\n</pre>",
        "<blockquote>\n\n/nodeopt recheck\n\n</blockquote>",
    ],
)
def test_a_mention_a_quote_or_code_does_not(comment):
    assert find_command(comment) is None


@pytest.mark.parametrize(
    ("words", "command"),
    [
        ("", Command("help")),
        ("explain ip-10-0-1-2.ec2.internal", Command("explain", "ip-10-0-1-2.ec2.internal")),
        ("explain `i-0abc`", Command("explain", "i-0abc")),
        ("ignore", Command("ignore")),
        ("Ignore Web_1", Command("ignore", "Web_1")),
        ("snooze", Command("snooze", None, 30)),
        ("snooze 2w", Command("snooze", None, 14)),
        ("snooze 10 days web", Command("snooze", "web", 10)),
        ("snooze web 7d", Command("snooze", "web", 7)),
        ("skip sizes", Command("skip", "sizes")),
        ("Unskip `shop/cart`", Command("unskip", "shop/cart")),
        ("skip", Command("skip")),
        ("skip sizes families", Command("skip")),
        ("skip @a/b", Command("skip")),
    ],
)
def test_arguments_are_read_as_people_type_them(words, command):
    assert find_command(f"/nodeopt {words}") == command


@pytest.mark.parametrize(
    "words",
    ["rechecking", "recheck does what?", "explain", "explain @a/b", "snooze 0d", "snooze 366d"],
)
def test_a_command_that_is_not_understood_is_never_half_obeyed(words):
    assert find_command(f"/nodeopt {words}") == Command("unknown")


def test_a_character_reference_of_thousands_of_digits_hides_no_command():
    assert find_command(f"<p>&#{'9' * 5000};</p>\n\n/nodeopt recheck") == Command("recheck")
