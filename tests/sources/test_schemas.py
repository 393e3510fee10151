from bot.sources.formats.kustomize.schemas import without_schemas
from renderers.yaml_splice import load

DEFINITION = b"""\
kind: CustomResourceDefinition
spec:
  versions:
    - name: v1
      schema:
        openAPIV3Schema:
          description: |
            A basket.

            It holds fruit.
          type: object
      served: true
"""
SETTINGS = b"---\nkind: ConfigMap\ndata:\n  openAPIV3Schema:\n    type: object\n"


def shortened(content, **others):
    return without_schemas({"crds.yaml": content} | others)["crds.yaml"]


def test_only_the_schema_of_a_definition_goes():
    after = shortened(DEFINITION + SETTINGS)
    [version] = load(after.decode())[0]["spec"]["versions"]
    assert (list(version["schema"]["openAPIV3Schema"]), version["served"]) == (
        ["description"],
        True,
    )
    assert b"fruit" not in after
    assert after.endswith(SETTINGS)


def test_a_change_to_a_schema_still_shows():
    assert shortened(DEFINITION) != shortened(DEFINITION.replace(b"fruit", b"nuts"))


def test_schemas_stay_if_a_patch_reaches_into_one():
    patch = b"- {op: remove, path: /spec/versions/0/schema/openAPIV3Schema/type}"
    assert shortened(DEFINITION, patch=patch) == DEFINITION
