import pytest

from tests.linting import lint_findings
from tests.stacks.variants import VARIANTS
from tests.synthesis import nag_findings, templates
from weir.cdk.names import Part


@pytest.mark.parametrize("variant", VARIANTS)
def test_cfn_lint_finds_nothing(variant):
    assert lint_findings(*templates(**VARIANTS[variant]).values()) == []


def test_cfn_lint_would_find_a_mistake():
    template = templates()[Part.STREAM]
    template["Resources"]["Stream"]["Properties"]["ShardCount"] = "many"
    (finding,) = lint_findings(template)
    assert "'many'" in finding


@pytest.mark.parametrize("variant", VARIANTS)
def test_cdk_nag_finds_nothing(variant):
    assert nag_findings(**VARIANTS[variant]) == []


def test_no_acknowledgement_hides_a_new_wildcard():
    def widen(stacks):
        stacks.queue.way.consumer.allow(["s3:*"], "arn:aws:s3:::another/*")

    assert sorted(nag_findings(ways="queue", change=widen)) == [
        "AwsSolutions-IAM5[Action::s3:*]",
        "AwsSolutions-IAM5[Resource::arn:aws:s3:::another/*]",
    ]
