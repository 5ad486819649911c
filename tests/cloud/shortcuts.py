"""Where moto repeats work for every test, call, message or item. The results are unchanged."""

import copy
import pickle
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache, partial
from types import SimpleNamespace
from unittest.mock import patch

from moto import mock_aws
from moto.core import responses, utils
from moto.dynamodb.comparisons import get_filter_expression
from moto.dynamodb.models import DynamoDBBackend, Table
from moto.dynamodb.models.utilities import dynamo_json_dump
from moto.dynamodb.responses import DynamoHandler
from moto.kinesis.models import Shard
from moto.sqs import models as sqs
from moto.sqs.models import Queue, SQSBackend

_transact = DynamoDBBackend.transact_write_items
_serialized = DynamoHandler.serialized
_action = responses.BaseResponse._get_action
_methods = cache(utils.method_names_from_class)
_underscored = cache(utils.camelcase_to_underscores)


@contextmanager
def quicker_moto():
    # It counts the whole queue for each message that is sent or received.
    kept = [name for name in Queue.BASE_ATTRIBUTES if not name.startswith("Approximate")]
    uncounted = patch.object(Queue, "BASE_ATTRIBUTES", kept)
    with (
        _mock_for_boto3(),
        patch.object(SQSBackend, "send_message", uncounted(SQSBackend.send_message)),
        patch.object(SQSBackend, "receive_message", uncounted(SQSBackend.receive_message)),
        patch.object(DynamoDBBackend, "transact_write_items", _transact_with_one_backup),
        patch.object(DynamoHandler, "serialized", _items_as_they_are),
        patch("moto.dynamodb.models.get_filter_expression", _condition),
        patch("moto.dynamodb.models.table.get_filter_expression", _condition),
        patch.object(Shard, "get_max_sequence_number", lambda it: next(reversed(it.records), 0)),
        patch.object(responses.BaseResponse, "_get_action", _action_found_once),
        patch.object(responses, "method_names_from_class", _methods),
        patch.object(sqs, "camelcase_to_underscores", _underscored),
    ):
        yield


def _mock_for_boto3():
    """It would also make a route for `requests` to each of AWS's services. Those calls now fail."""
    stack = ExitStack()
    with patch("moto.backend_index.backend_url_patterns", []):
        stack.enter_context(mock_aws())
    return stack


def _transact_with_one_backup(backend, items):
    """It backs up the whole table for each item of a transaction."""
    with patch("moto.dynamodb.models.copy", SimpleNamespace(deepcopy=partial(_copy, {}))):
        _transact(backend, items)


def _copy(memo, value):
    return copy.deepcopy(value, memo if isinstance(value, Table) else None)


def _items_as_they_are(handler, answer):
    """It looks for every type of value in every attribute, though items are kept as JSON."""
    reads = ("BatchGetItem", "Query", "Scan")
    if handler._get_action() in reads and isinstance(answer.result, dict):
        return 200, dict(handler.response_headers), dynamo_json_dump(answer.result)
    return _serialized(handler, answer)


def _condition(*expression):
    return _parsed(pickle.dumps(expression))


@lru_cache(1000)
def _parsed(expression):
    return get_filter_expression(*pickle.loads(expression))


def _action_found_once(handler):
    """It routes each request four times."""
    if "_found" not in vars(handler):
        handler._found = _action(handler)
    return handler._found
