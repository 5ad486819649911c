"""Has the webhooks' function map a kept delivery again, with the code that is deployed."""

import json

from weir.cdk.names import Output
from weir.cli.deployment import Deployment
from weir.cli.failures.failure import Failure
from weir.runtime.deliveries import REDRIVE, Fate


def map_again(deployment: Deployment, failure: Failure) -> Fate:
    if not (function := deployment.outputs.get(Output.WEBHOOK_FUNCTION_NAME)):
        return Fate.KEPT
    request = json.dumps({REDRIVE: failure.source})
    reply = deployment.client("lambda").invoke(FunctionName=function, Payload=request)
    return Fate.KEPT if "FunctionError" in reply else Fate(json.load(reply["Payload"])["status"])
