"""The audit's calls to DynamoDB. Every read is strongly consistent, and none uses the index."""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from weir.cdk.names import Output
from weir.cli.deployment import Deployment
from weir.cli.retrying import NotNow, persist
from weir.model.entities import State
from weir.model.names import EntityId
from weir.runtime.stores.dynamodb import items
from weir.runtime.stores.dynamodb.index import KEY, RECEIPT
from weir.runtime.stores.dynamodb.items import Form, Item

_IS_NEW = f"attribute_not_exists({KEY})"
_KEYS_PER_READ = 100
# Enough to keep this process busy. More would only take capacity from live traffic.
_SEGMENTS = 4


class Table:
    def __init__(self, deployment: Deployment) -> None:
        self.name = deployment.output(Output.TABLE_NAME)
        self.form = Form(deployment.service.flat_kind)
        self._client = deployment.client("dynamodb")

    def scan(self) -> Iterator[Item]:
        """All that was committed before the scan began, and some of what is committed during it."""
        with ThreadPoolExecutor(_SEGMENTS) as pool:

            def ask(segment: int, **start: Item) -> Future[Any]:
                return pool.submit(persist, partial(self._page, segment, **start))

            asked = {ask(segment): segment for segment in range(_SEGMENTS)}
            while asked:
                for done in wait(asked, return_when=FIRST_COMPLETED).done:
                    segment, page = asked.pop(done), done.result()
                    if last := page.get("LastEvaluatedKey"):
                        asked[ask(segment, ExclusiveStartKey=last)] = segment
                    yield from page["Items"]

    def entities(self, wanted: Sequence[EntityId]) -> list[Item]:
        """The items of those that have one."""
        found: list[Item] = []

        def read(keys: list[Item]) -> None:
            request = {self.name: {"Keys": keys, "ConsistentRead": True}}
            reply = self._client.batch_get_item(RequestItems=request)
            found.extend(reply["Responses"].get(self.name, []))
            if unread := reply.get("UnprocessedKeys", {}).get(self.name):
                keys[:] = unread["Keys"]
                raise NotNow(f"{self.name} is too busy to read. Run this again later.")

        keys = [items.item_key(items.entity_key(entity)) for entity in wanted]
        starts = range(0, len(keys), _KEYS_PER_READ)
        with ThreadPoolExecutor(_SEGMENTS) as pool:
            reads = (partial(read, keys[at : at + _KEYS_PER_READ]) for at in starts)
            list(pool.map(persist, reads))
        return found

    def replacing(self, entity: EntityId, seen: Item | None, wanted: State, kept: Item) -> Item:
        """An action for `write`, on condition that the entity's item is still as it was seen."""
        action = _if_it_has(seen) if seen else {"ConditionExpression": _IS_NEW}
        action["TableName"] = self.name
        if wanted.version:
            return {"Put": action | {"Item": kept | self.form.entity_item(entity, wanted)}}
        # The store opens an entity only if it has no item.
        return {"Delete": action | {"Key": items.item_key(items.entity_key(entity))}}

    def removing(self, key: str, receipt: str) -> Item:
        """An action for `write`, on condition that the command has not been applied anew."""
        action = _if_it_has({RECEIPT: {"S": receipt}})
        return {"Delete": action | {"TableName": self.name, "Key": items.item_key(key)}}

    def write(self, actions: list[Item]) -> bool:
        """All or none. False if a condition did not hold."""
        return persist(partial(self._transact, actions))

    def _transact(self, actions: list[Item]) -> bool:
        try:
            self._client.transact_write_items(TransactItems=actions)
        except ClientError as error:
            if not (reasons := error.response.get("CancellationReasons")):
                raise
            if any(reason["Code"] == "ConditionalCheckFailed" for reason in reasons):
                return False
            raise NotNow(f"{error} Run this again.") from None
        return True

    def _page(self, segment: int, **start: Item) -> Any:
        return self._client.scan(
            TableName=self.name,
            ConsistentRead=True,
            Segment=segment,
            TotalSegments=_SEGMENTS,
            **start,
        )


def _if_it_has(attributes: Item) -> Item:
    numbered = list(enumerate(attributes.items()))
    return {
        "ConditionExpression": " AND ".join(f"#a{n} = :a{n}" for n, _ in numbered),
        "ExpressionAttributeNames": {f"#a{n}": name for n, (name, _) in numbered},
        "ExpressionAttributeValues": {f":a{n}": value for n, (_, value) in numbered},
    }
