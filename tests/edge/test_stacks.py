import json

import pytest

from tests.edge.variants import EDGE, IRELAND_IN_A_GIVEN_VPC, VIRGINIA
from tests.linting import lint_findings
from tests.synthesis import nag_findings, properties, resources, templates
from weir.cdk.names import Part
from weir.runtime.environment import Variable

# AWS's managed policies.
CACHING_DISABLED = "4135ea2d-6df8-44a3-9df3-4b5a84be39ad"
ALL_VIEWER_EXCEPT_HOST = "b689b0a8-53d0-40ab-baf2-68738e2966ac"
each_home = pytest.mark.parametrize(
    "settings", [VIRGINIA, IRELAND_IN_A_GIVEN_VPC], ids=lambda each: each["region"]
)


def distribution(settings=EDGE):
    edge = templates(**settings)[Part.EDGE]
    return properties(edge, "CloudFront::Distribution")["DistributionConfig"]


def version_output(settings):
    (trigger,) = distribution(settings)["DefaultCacheBehavior"]["LambdaFunctionAssociations"]
    return trigger["LambdaFunctionARN"]["Fn::GetStackOutput"]


def test_without_its_settings_there_is_no_edge():
    assert not {Part.EDGE, Part.EDGE_FUNCTION} & set(templates())


def test_every_request_is_https_is_checked_and_is_forwarded_whole():
    config = distribution()
    behaviour = config["DefaultCacheBehavior"]
    (trigger,) = behaviour["LambdaFunctionAssociations"]

    assert "CacheBehaviors" not in config
    assert (trigger["EventType"], trigger.get("IncludeBody")) == ("viewer-request", None)
    assert behaviour["ViewerProtocolPolicy"] == "https-only"
    assert "POST" in behaviour["AllowedMethods"]
    assert behaviour["OriginRequestPolicyId"] == ALL_VIEWER_EXCEPT_HOST


def test_nothing_is_cached_not_even_an_error():
    config = distribution()
    assert config["DefaultCacheBehavior"]["CachePolicyId"] == CACHING_DISABLED
    assert config["CustomErrorResponses"] == [
        {"ErrorCode": status, "ErrorCachingMinTTL": 0}
        for status in (400, 403, 404, 405, 414, 500, 501, 502, 503, 504)
    ]


def test_cloudfront_speaks_the_listeners_protocol_and_outwaits_the_function():
    found = templates(**EDGE)
    listener = properties(found[Part.ALB], "ElasticLoadBalancingV2::Listener")
    endpoint = properties(found[Part.EDGE], "CloudFront::VpcOrigin")["VpcOriginEndpointConfig"]
    (origin,) = distribution()["Origins"]

    assert endpoint["OriginProtocolPolicy"] == f"{listener['Protocol'].lower()}-only"
    assert endpoint["HTTPPort"] == listener["Port"]
    timeout = properties(found[Part.ALB], "Lambda::Function")["Timeout"]
    assert origin["VpcOriginConfig"]["OriginReadTimeout"] > timeout


def test_the_vpc_gets_a_gateway_before_the_origin_and_no_route_to_it():
    found = templates(**EDGE)
    (origin,) = resources(found[Part.EDGE], "CloudFront::VpcOrigin").values()
    balancer = properties(found[Part.ALB], "ElasticLoadBalancingV2::LoadBalancer")

    assert origin["DependsOn"] == list(resources(found[Part.EDGE], "EC2::VPCGatewayAttachment"))
    assert balancer["Scheme"] == "internal"
    assert not any(resources(template, "EC2::Route") for template in found.values())


def test_a_given_vpc_gets_no_second_gateway():
    edge = templates(**IRELAND_IN_A_GIVEN_VPC)[Part.EDGE]
    assert not resources(edge, "EC2::InternetGateway")


@each_home
def test_only_cloudfronts_own_group_is_let_in_once_the_origin_has_made_it(settings):
    found = templates(**settings)
    edge = found[Part.EDGE]
    rule = properties(edge, "EC2::SecurityGroupIngress")
    call = edge["Resources"][rule["SourceSecurityGroupId"]["Fn::GetAtt"][0]]["Properties"]["Create"]
    (origin,) = resources(edge, "CloudFront::VpcOrigin")
    (group,) = resources(found[Part.ALB], "EC2::SecurityGroup")

    assert "CloudFront-VPCOrigins-Service-SG" in json.dumps(call)
    assert {"Fn::GetAtt": [origin, "Id"]} in call["Fn::Join"][1]
    output = found[Part.ALB]["Outputs"][rule["GroupId"]["Fn::GetStackOutput"]["OutputName"]]
    assert output["Value"] == {"Fn::GetAtt": [group, "GroupId"]}
    assert (rule["FromPort"], rule["ToPort"]) == (80, 80)


@pytest.mark.parametrize(
    ("region", "excluded"),
    [
        ("us-east-1", "use1-az3"),
        ("ap-northeast-1", "apne1-az3"),
        ("ap-northeast-2", "apne2-az1"),
        ("ca-central-1", "cac1-az3"),
        ("eu-west-1", None),
    ],
)
def test_the_subnets_avoid_the_zone_that_vpc_origins_cannot_reach(region, excluded):
    alb = templates(**EDGE)[Part.ALB]

    def chosen(value):
        while "Fn::If" in value:
            condition, then, otherwise = value["Fn::If"]
            value = then if region in alb["Conditions"][condition]["Fn::Equals"] else otherwise
        return None if value == {"Ref": "AWS::NoValue"} else value

    subnets = [each["Properties"] for each in resources(alb, "EC2::Subnet").values()]
    names = [chosen(each["AvailabilityZone"]) for each in subnets]
    ids = [chosen(each["AvailabilityZoneId"]) for each in subnets]
    (one, two), unused = (ids, names) if excluded else (names, ids)
    assert unused == [None, None]
    assert one != two
    assert excluded not in (one, two)


def test_turning_the_edge_on_replaces_none_of_the_load_balancers_resources():
    behind = templates(**EDGE)[Part.ALB]
    del properties(behind, "Lambda::Function")["Environment"]["Variables"][Variable.BEHIND_EDGE]
    assert behind["Resources"] == templates()[Part.ALB]["Resources"]


def test_the_function_uses_nothing_that_lambda_at_edge_refuses():
    stack = templates(**EDGE)[Part.EDGE_FUNCTION]
    function = properties(stack, "Lambda::Function")
    (trust,) = properties(stack, "IAM::Role")["AssumeRolePolicyDocument"]["Statement"]

    refused = {"Environment", "Layers", "VpcConfig", "TracingConfig", "DeadLetterConfig"}
    assert not refused & set(function)
    assert function["Architectures"] == ["x86_64"]
    assert function["Timeout"] <= 30
    assert set(trust["Principal"]["Service"]) == {
        "lambda.amazonaws.com",
        "edgelambda.amazonaws.com",
    }


def test_the_function_may_make_and_write_its_log_group_in_every_region():
    stack = templates(**EDGE)[Part.EDGE_FUNCTION]
    (allowed,) = properties(stack, "IAM::Policy")["PolicyDocument"]["Statement"]
    parts = allowed["Resource"]["Fn::Join"][1]

    assert "logs:CreateLogGroup" in allowed["Action"]
    assert ":logs:*:" in parts
    assert properties(stack, "Lambda::Function")["LoggingConfig"]["LogGroup"] in parts


@pytest.mark.parametrize("settings", [EDGE, IRELAND_IN_A_GIVEN_VPC], ids=["anywhere", "eu-west-1"])
def test_from_any_home_the_trigger_is_a_numbered_version_in_us_east_1(settings):
    stack, output = templates(**settings)[Part.EDGE_FUNCTION], version_output(settings)
    ((name, version),) = resources(stack, "Lambda::Version").items()

    assert (output["StackName"], output["Region"]) == ("Weir-EdgeFunction", "us-east-1")
    assert stack["Outputs"][output["OutputName"]]["Value"] == {"Ref": name}
    assert "us-east-1" in json.dumps(properties(stack, "Lambda::Function")["Code"]["S3Bucket"])
    assert version["DeletionPolicy"] == "Retain"


def test_a_new_policy_changes_the_distributions_template_so_that_it_is_deployed():
    assert version_output(VIRGINIA) == version_output(EDGE)
    assert version_output(IRELAND_IN_A_GIVEN_VPC) != version_output(EDGE)


@each_home
def test_cfn_lint_finds_nothing(settings):
    found = templates(**settings)
    for part in (Part.ALB, Part.EDGE, Part.EDGE_FUNCTION, Part.MONITORING):
        region = "us-east-1" if part is Part.EDGE_FUNCTION else settings["region"]
        assert lint_findings(found[part], region=region) == []


@each_home
def test_cdk_nag_finds_nothing(settings):
    assert nag_findings(**settings) == []
