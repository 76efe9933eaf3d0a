"""btfactor schema"""


def command() -> None:
    """Print the JSON Schema of the YAML, for editors."""
    from btfactor.workflow.folders import to_json
    from btfactor.workflow.schema import json_schema

    print(to_json(json_schema()), end="")
