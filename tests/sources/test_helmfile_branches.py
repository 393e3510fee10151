import pytest

from tests.sources.objects import SMALLER, edit, live, texts
from tests.sources.repositories import BY_HELM, VALUES, chart

pytestmark = pytest.mark.usefixtures("programs")

RELEASES = """\
releases:
  - name: basket
    namespace: shop
    chart: ./chart
    values: [basket.yaml.gotmpl]
"""
BRANCH = '{{ if eq $.Environment.Name "prod" }}250m{{ else }}500m{{ end }}'


@pytest.mark.parametrize(("names", "value"), [("prod: {}", "250m"), ("prod: {}, dev: {}", BRANCH)])
def test_a_literal_gets_a_branch_only_if_other_environments_read_it(tmp_path, names, value):
    values = VALUES.replace("500m", "500m  # measured")
    files = chart(values="{}\n") | {
        "helmfile.yaml": f"environments: {{{names}}}\n---\n{RELEASES}",
        "basket.yaml.gotmpl": values,
    }
    result = edit(tmp_path, files, [live(**BY_HELM)], SMALLER)
    assert texts(result) == {"basket.yaml.gotmpl": values.replace("500m", value)}
