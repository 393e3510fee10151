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
    assert find_command(comment) is Command.RECHECK


@pytest.mark.parametrize(
    "comment",
    [
        "",
        "/nodeopt",
        "/nodeopt rechecking",
        "/nodeopt recheck does what?",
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
