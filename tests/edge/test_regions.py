"""Deployments of one name in two regions, whose edges share us-east-1 and CloudFront."""

import json

import pytest

from tests.edge.variants import EDGE
from tests.operating.account import Refusal, account, run
from tests.synthesis import properties, templates
from weir.cdk.names import Part
from weir.cli import remains

__all__ = ["account", "run"]

FUNCTION = "arn:aws:lambda:us-east-1:123456789012:function:Weir-EdgeFunction-Function1"
WITH_EDGE = "-c weir:edge_issuer=https://login.example.com/ -c weir:edge_audience=weir"
OWN_NAME = "-c weir:edge_name=Weir-eu-west-2"


def origin_name(edge):
    return properties(edge, "CloudFront::VpcOrigin")["VpcOriginEndpointConfig"]["Name"]


def test_an_edge_name_changes_the_names_that_regions_share_and_no_others():
    first, second = templates(**EDGE), templates(**EDGE, edge_name="Second")
    edge = second[Part.EDGE]

    assert origin_name(edge) == "Second-Internal" != origin_name(first[Part.EDGE])
    assert Part.EDGE_FUNCTION not in second  # under the first one's name
    assert '"StackName": "Second-EdgeFunction"' in json.dumps(edge)
    assert "Weir-EdgeFunction" not in json.dumps(list(second.values()))
    assert edge["Outputs"]["EdgeName"]["Value"] == "Second"
    assert edge["Resources"].keys() == first[Part.EDGE]["Resources"].keys()
    assert second[Part.STORE] == first[Part.STORE]


@pytest.fixture
def deployed(account, monkeypatch, tmp_path):
    """Each stack's outputs, by its region and name. eu-west-1 has the edge."""
    monkeypatch.chdir(tmp_path)
    stacks = {
        ("us-east-1", "Weir-EdgeFunction"): {"VersionArn": f"{FUNCTION}:2"},
        ("eu-west-1", "Weir-Edge"): {"EdgeUrl": "https://first.cloudfront.net"},
    }

    def describe_stacks(StackName):
        if (outputs := stacks.get((account.region, StackName))) is None:
            raise Refusal("ValidationError", f"Stack with id {StackName} does not exist")
        listed = [{"OutputKey": key, "OutputValue": value} for key, value in outputs.items()]
        status = "CREATE_COMPLETE" if outputs else "ROLLBACK_COMPLETE"
        return {"Stacks": [{"StackStatus": status, "Outputs": listed}]}

    account.describe_stacks = describe_stacks
    distribute(account, other=[], first=[f"{FUNCTION}:1"])
    return stacks


def distribute(account, **triggers):
    """CloudFront leaves `Items` out of a list that is empty."""

    def listing(items):
        return {"Quantity": len(items)} | ({"Items": items} if items else {})

    distributions = [
        {
            "DomainName": f"{name}.cloudfront.net",
            "DefaultCacheBehavior": {
                "LambdaFunctionAssociations": listing([{"LambdaFunctionARN": a} for a in arns])
            },
        }
        for name, arns in triggers.items()
    ]
    account.list_distributions = lambda: {"DistributionList": listing(distributions)}


def verdict(run, arguments, check="edge name"):
    (report,) = run(f"--json doctor -- {arguments}").lines
    (found,) = (each for each in report["checks"] if each["check"] == check)
    return "{status}: {detail} {fix}".format(**found)


@pytest.mark.parametrize("region", ["eu-west-2", "us-east-1"])
@pytest.mark.parametrize("tried_before", [False, True])
def test_a_second_region_is_stopped_until_its_edge_has_a_name_of_its_own(
    deployed, run, region, tried_before
):
    if tried_before:
        deployed[region, "Weir-Edge"] = {}
    stopped = verdict(run, f"--region {region} {WITH_EDGE}")

    assert stopped.startswith("failed: Weir-EdgeFunction in us-east-1")
    assert "first.cloudfront.net" in stopped
    assert f"weir:edge_name to a name for this region alone, such as Weir-{region}." in stopped
    assert verdict(run, f"--region {region} {WITH_EDGE} {OWN_NAME}").startswith("ok")


def test_a_second_region_is_stopped_even_if_cloudfront_cannot_be_asked(deployed, account, run):
    account.denied = {"ListDistributions"}

    assert verdict(run, f"--region eu-west-2 {WITH_EDGE}").startswith("failed")
    assert verdict(run, f"--region eu-west-1 {WITH_EDGE}").startswith("ok")


@pytest.mark.parametrize("others", [{}, {"other": [f"{FUNCTION}0:2"]}])
def test_a_first_deployment_that_failed_after_its_function_may_be_retried(
    deployed, account, run, others
):
    del deployed["eu-west-1", "Weir-Edge"]
    distribute(account, **others)

    assert verdict(run, f"--region eu-west-1 {WITH_EDGE}").startswith("ok")


def test_a_deployed_edge_keeps_its_name_and_a_dropped_one_names_its_own_function(deployed, run):
    deployed["eu-west-2", "Weir-Edge"] = {"EdgeUrl": "https://b", "EdgeName": "Weir-eu-west-2"}

    assert "edge_name to Weir." in verdict(run, f"--region eu-west-1 {WITH_EDGE} {OWN_NAME}")
    assert "edge_name to Weir-eu-west-2." in verdict(run, f"--region eu-west-2 {WITH_EDGE}")
    assert verdict(run, f"--region eu-west-2 {WITH_EDGE} {OWN_NAME}").startswith("ok")
    dropped = verdict(run, "--region eu-west-2", "stacks")
    assert "--stack-name Weir-eu-west-2-EdgeFunction --region us-east-1" in dropped
    assert "Weir-EdgeFunction" not in dropped


def test_dropping_an_edge_that_failed_to_deploy_spares_the_first_regions_function(deployed, run):
    deployed["eu-west-2", "Weir-Edge"] = {}
    dropped = verdict(run, "--region eu-west-2", "stacks")

    assert "--stack-name Weir-Edge --region eu-west-2" in dropped
    assert "EdgeFunction" not in dropped


@pytest.mark.parametrize(("version", "status"), [(1, "warning"), (2, "ok")])
def test_only_an_opt_in_region_needs_global_tokens_that_are_valid_everywhere(
    deployed, account, run, monkeypatch, version, status
):
    # The stand-in checks each request against its model, and this call has none.
    monkeypatch.setattr("tests.operating.account.validate_parameters", lambda *_: None)
    account.get_account_summary = lambda: {"SummaryMap": {"GlobalEndpointTokenVersion": version}}
    verdict(run, f"--region eu-west-1 {WITH_EDGE}")
    assert "GetAccountSummary" not in account.calls

    found = verdict(run, f"--region eu-south-2 {WITH_EDGE} {OWN_NAME}", "edge opt-in")
    assert found.startswith(status)
    assert ("--global-endpoint-token-version v2Token" in found) == (version == 1)


@pytest.mark.parametrize("region", ["eu-west-2", "us-east-1"])
def test_what_remains_is_looked_for_under_the_edges_own_name(
    deployed, account, run, monkeypatch, capsys, region
):
    listed = [
        {"StackName": name, "CreationTime": 0, "StackStatus": "DELETE_FAILED"}
        for name in ("Weir-Edge", "Weir-eu-west-2-EdgeFunction")
    ]
    account.list_stacks = lambda: {"StackSummaries": listed}
    monkeypatch.setattr("sys.argv", ["remains", "--region", region, *OWN_NAME.split()])
    remains.main()

    assert "Weir-eu-west-2-EdgeFunction" in capsys.readouterr().out
