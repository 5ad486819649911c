"""cfn-lint, on templates in memory."""

import json
from functools import cache


def lint_findings(*templates, region="eu-west-1"):
    return [each for template in templates for each in _findings(json.dumps(template), region)]


@cache
def _findings(text, region):
    from cfnlint.api import lint

    return [str(match) for match in lint(text, _rules(), config=_config(region))]


@cache
def _rules():
    """Loading them takes longer than checking a template does."""
    from cfnlint.config import ConfigMixIn
    from cfnlint.runner import Runner

    return Runner(ConfigMixIn()).rules


def _config(region):
    # W3005 is a dependency that is stated twice, which is the CDK's habit.
    return {"regions": [region], "ignore_checks": ["W3005"]}
