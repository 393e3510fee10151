from renderers import document, terminal


def test_a_command_is_not_broken_across_lines():
    text = terminal.paragraph(f"{'word ' * 17}`kubectl get nodes -o wide`.")
    assert text.splitlines()[1] == "`kubectl get nodes -o wide`."


def test_a_wide_table_wraps_its_sentences_and_keeps_its_names():
    name = "ip-10-0-130-79.ec2.internal"
    lines = terminal.table(("Node", "Why"), [[name, "word " * 9]], width=40).splitlines()
    assert lines[1].startswith(f"{name}  word")
    assert max(map(len, lines)) <= 40


def test_a_list_that_is_cut_short_says_how_much_is_left():
    page = [
        document.Section("Pods", [document.Bullets(["a", "b", "c"])]),
        document.Section("Empty", []),
    ]
    assert document.as_text(page, most=1) == "Pods\n  - a\n  - And 2 more."
    assert document.as_markdown(page, most=1) == "## Pods\n\n- a\n\nAnd 2 more."
