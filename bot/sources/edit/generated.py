"""Signs that a program writes a manifest, or that people are told to leave it alone."""

import glob
import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from bot.model.text import code
from bot.sources.files import Files, clean, folder_of, folders_above
from bot.sources.patterns import COMMENT
from bot.sources.refusals import Code, Place, Refused

_COMMENT = re.compile(r"(?:^|\s)(#.*)")
_ANYWHERE = re.compile(
    r"\b(do not|don't|never) (\w+ )?(edit|modify|change)\b|@generated|^# Source: \S+/templates/",
    re.IGNORECASE,
)
_IN_HEADER = re.compile(r"generated|\brendered (by|from)\b|will be overwritten", re.IGNORECASE)
_LONGEST_QUOTE = 120
_TEMPLATE_SUFFIXES = (".j2", ".jinja", ".jinja2", ".tmpl")
_STATEMENT = re.compile(r"\{(?:%|\{)[-+]?\s*(if|for|range|with|macro|end\w*)\b")
_ACTION = re.compile(r"\{\{.*?\}\}")
_SCRIPTS = ("Makefile", ".mk", ".sh", "justfile", "Justfile", "Taskfile.yml", "Taskfile.yaml")
_WRITER = re.compile(
    r"\b(?:jsonnet|helm(?:file)? template|kustomize build|kubectl kustomize|cue export|ytt"
    r"|curl|wget)\s(.*)"
)
_OUTPUT = re.compile(
    r"""(?:(?<![>2])>|(?:^|\s)(?:-m|-[a-zA-Z]*[oO]|--multi|--output(?:-dir|-files?)?)[ =])"""
    r"""\s*["']?([\w./-]+)(?![^\s"';|])"""
)
_FEWEST_LINES = 2  # that show a file to be a template's output


def check_handwritten(files: Files, place: Place) -> None:
    if sign := next(_signs(files, place.path), None):
        cause = f"The file seems generated, or closed to edits: {sign}. Change what writes it."
        raise Refused(Code.GENERATED, cause, place)


def _signs(files: Files, path: str) -> Iterator[str]:
    yield from _comments(files.read(path))
    if path.endswith(".k8s.yaml"):
        yield "cdk8s gives its output such names"
    for script, output in _outputs_of_scripts(files):
        if output in (path, *folders_above(path)):
            yield f"{code(script)} writes {code(output)}"
    for template in _templates_near(files, path):
        if _is_output_of(files.read(template), files.read(path)):
            yield f"it has the lines of the template {code(template)}"
    for folder in folders_above(path):
        if metadata := files.first_in(folder, "hydrator.metadata"):
            yield f"{code(metadata)} shows that Argo CD's source hydrator writes it"
        attributes = files.first_in(folder, ".gitattributes")
        inside = path.removeprefix(folder).removeprefix("/")
        if attributes and _marks_generated(files.read(attributes), inside):
            yield f"{code(attributes)} marks it as generated"


def _outputs_of_scripts(files: Files) -> Iterator[tuple[str, str]]:
    """Yield each file or folder that a script renders or downloads into, after that script.

    A script may be run in its own folder, or from the root.
    """
    for script, text in files.containing("", _SCRIPTS):
        for arguments in _WRITER.findall(COMMENT.sub("", text).replace("\\\n", " ")):
            for name in _OUTPUT.findall(arguments):
                outputs = {clean(posixpath.join(folder_of(script), name)), clean(name)}
                if clean(name) and not name.startswith("/"):
                    yield from ((script, output) for output in sorted(outputs - {""}))


def _templates_near(files: Files, path: str) -> Iterator[str]:
    """Yield the templates whose names start like the file's, in its folder or the one above."""
    name, folder = posixpath.basename(path), folder_of(path)
    is_defaults = name == "values.yaml" and files.first_in(folder, "Chart.yaml")
    for above in dict.fromkeys((folder, folder_of(folder))):
        start = posixpath.join(above, re.split(r"[-_.]", name)[0])
        for other in files.under(above):
            is_alike = other.startswith(start) and folder_of(other) == above and other != path
            # A template of another name makes the files that lie on a chart's defaults.
            may_make_it = not is_defaults or other.rpartition(".")[0] == path
            if is_alike and may_make_it and other.endswith(_TEMPLATE_SUFFIXES):
                yield other


def _is_output_of(template: str, text: str) -> bool:
    """Tell whether the text has, in order, every line that the template always prints."""
    lines = (line.rstrip() for line in text.splitlines())
    patterns = list(_sure_lines(template))
    return len(patterns) >= _FEWEST_LINES and all(
        any(fnmatchcase(line, pattern) for line in lines) for pattern in patterns
    )


def _sure_lines(template: str) -> Iterator[str]:
    """Yield a glob for each line that is outside every condition and loop."""
    depth = 0
    for line in re.sub(r"(?s)\{#.*?#\}", "", template).splitlines():
        statements = _STATEMENT.findall(line)
        depth += sum(-1 if word.startswith("end") else 1 for word in statements)
        literals = _ACTION.split(line.rstrip())
        if not (depth or statements or "{%" in line) and "".join(literals).strip():
            yield "*".join(map(glob.escape, literals))


def _comments(text: str) -> Iterator[str]:
    in_header = True
    for number, line in enumerate(text.split("\n"), start=1):
        in_header = line.startswith("---") or (in_header and line.strip()[:1] in ("", "#"))
        if found := _COMMENT.search(line):
            comment = found[1].strip()
            if _ANYWHERE.search(comment) or (in_header and _IN_HEADER.search(comment)):
                yield f"line {number} says {code(comment[:_LONGEST_QUOTE])}"


def _marks_generated(attributes: str, path: str) -> bool:
    generated = False
    for pattern, *settings in filter(None, map(str.split, attributes.splitlines())):
        subject = path if "/" in pattern else posixpath.basename(path)
        if fnmatchcase(subject, pattern.lstrip("/").replace("**/", "*")):
            for setting in settings:
                if "linguist-generated" in setting:
                    generated = setting in ("linguist-generated", "linguist-generated=true")
    return generated
