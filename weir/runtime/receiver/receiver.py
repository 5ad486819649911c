"""The one door to the store, for every way in."""

from collections.abc import Iterable
from typing import NamedTuple

from aws_lambda_powertools.utilities.typing import LambdaContext

from weir.model.limits import MAX_RECEIPTS
from weir.model.partners import Partner
from weir.model.receipts import Receipt
from weir.model.service import Service
from weir.runtime.deadline import Deadline
from weir.runtime.holds import Instruction, Trial
from weir.runtime.log import logger
from weir.runtime.message import Message
from weir.runtime.metrics import Way
from weir.runtime.opening import open_message
from weir.runtime.receiver.access import first_forbidden
from weir.runtime.receiver.batch import Batch
from weir.runtime.receiver.bucket import Bucket
from weir.runtime.receiver.crowding import Crowding
from weir.runtime.receiver.holding import Holding
from weir.runtime.receiver.hooked import rejections
from weir.runtime.receiver.intake import outcome_of, take_in
from weir.runtime.receiver.outcomes import CANNOT_BE_DECIDED, Outcome, Status
from weir.runtime.receiver.parking import park_refused, park_undecided
from weir.runtime.receiver.patience import Patience
from weir.runtime.receiver.releasing import Releasing
from weir.runtime.receiver.report import report, report_rejections
from weir.runtime.stores.protocol import Store

# A store that uses up its time leaves some for the bucket, and that some for the queue's delays.
_AFTER_STORE_SECONDS = 2.5
_AFTER_BUCKET_SECONDS = 0.5
UNFINISHED = "The store did not answer in time. Resend the command with the same id."


class Unfinished(RuntimeError):
    """The command may or may not have been applied."""


class Answer(NamedTuple):
    """What a waiting caller is told."""

    outcomes: list[Outcome]
    listed: bool  # the caller sent a list of commands, and gets a list of receipts

    @property
    def setback(self) -> tuple[Status, str] | None:
        """What went wrong, if anything. To resend comes first, as it may yet help."""
        if any(each.status is Status.UNFINISHED for each in self.outcomes):
            return Status.UNFINISHED, UNFINISHED
        for each in self.outcomes:
            if each.command and each.error:
                return Status.UNDECIDED, (
                    f"{each.command.id} {CANNOT_BE_DECIDED} ({each.cause(whole=False)}). "
                    "The function's log says more. Once that is mended, resend it with the same id."
                )
        refused = [each for each in self.outcomes if each.refusal]
        if not refused:
            return None
        # A reused id before any other: nothing else tells a redrive to leave it alone.
        first = min(refused, key=lambda each: each.status is not Status.ID_REUSED)
        count = len(self.outcomes)
        which = (
            f"{len(refused)} of {count} commands are refused, and any others are decided. "
            f"Number {first.message.part + 1}: "
        )
        return first.status, f"{which if count > 1 else ''}{first.refusal}"

    @property
    def receipts(self) -> list[Receipt]:
        return [each.receipt for each in self.outcomes if each.receipt]


class _Receiver:
    def __init__(self, way: Way, service: Service, store: Store) -> None:
        self._way = way
        self._service = service
        self._store = store
        self._crowding = Crowding(billed=store.bills_conflicts)

    def _settle(
        self, outcomes: list[Outcome], deadline: Deadline, partner: str | None = None, **order: bool
    ) -> int:
        """Returns the number of conflicts."""
        with Patience().watching() as patience:
            batch = Batch(
                self._service,
                self._store,
                outcomes,
                deadline,
                patience,
                self._crowding,
                partner=partner,
                **order,
            )
            batch.settle()
        return batch.conflicts


class CallerReceiver(_Receiver):
    """For the ways on which a caller may be waiting, and can be told what went wrong."""

    def receive(
        self, message: Message, context: LambdaContext, partner: Partner | None = None
    ) -> Answer:
        parts = open_message(message)
        if len(parts) > MAX_RECEIPTS:
            reason = f"it holds more than {MAX_RECEIPTS} commands: use the queue or the stream"
            outcomes = [Outcome(message, Status.OVERSIZED, refusal=reason)]
        else:
            outcomes = [outcome_of(self._service, part) for part in parts]
        commands = (each.command for each in outcomes if each.command)
        if partner and (refusal := first_forbidden(self._service, partner, commands)):
            outcomes = [Outcome(message, Status.FORBIDDEN, refusal=refusal)]
        subject = partner.subject if partner else None
        with logger.append_context_keys(partner=subject):
            report(self._way, outcomes, self._settle(outcomes, Deadline(context), subject))
        return Answer(outcomes, listed=len(outcomes) != 1 or message.body.lstrip()[:1] == b"[")


class ParkingReceiver(_Receiver):
    """For the ways on which nobody waits: what cannot succeed is kept, and the rest go on."""

    _ORDERED = False

    def __init__(self, way: Way, service: Service, store: Store) -> None:
        super().__init__(way, service, store)
        self.bucket = Bucket()

    def receive(self, messages: Iterable[Message], context: LambdaContext) -> list[Outcome]:
        """Returns those whose messages must be delivered again, in order."""
        deadline, ordered = _for_store(context), self._ORDERED
        # Opening gets half the time at most, so that the start of a batch is always settled.
        outcomes = take_in(self._service, messages, deadline.sooner_by(deadline.seconds_left / 2))
        conflicts = self._settle(outcomes, deadline, in_order=ordered, heeds_holds=ordered)
        report_rejections(list(rejections(self._service, outcomes)))
        self._keep_undecided(outcomes, _for_bucket(context))
        park_refused(self.bucket, self._way, outcomes, _for_bucket(context))
        report(self._way, outcomes, conflicts)
        return [each for each in outcomes if each.status is Status.UNFINISHED]

    def _keep_undecided(self, outcomes: list[Outcome], deadline: Deadline) -> None:
        park_undecided(self.bucket, self._way, outcomes, deadline)


class OrderedReceiver(ParkingReceiver):
    """For the ways that keep each key's order: what cannot be decided holds its key."""

    _ORDERED = True

    def obey(self, instruction: Instruction, context: LambdaContext) -> bool:
        """Whether it is done. If not, it must be delivered again, and then goes on."""

        def decide(messages: list[Message], *, in_order: bool = True) -> list[Outcome]:
            outcomes = [outcome_of(self._service, message) for message in messages]
            conflicts = self._settle(outcomes, _for_store(context), in_order=in_order)
            report_rejections(list(rejections(self._service, outcomes)))
            if in_order:
                park_refused(self.bucket, self._way, outcomes, _for_bucket(context))
            report(self._way, outcomes, conflicts)
            return outcomes

        if isinstance(instruction, Trial):
            texts = (text.encode(errors="backslashreplace") for text in instruction.commands)
            outcomes = decide([Message("trial", text) for text in texts], in_order=False)
            return all(each.status is not Status.UNFINISHED for each in outcomes)
        releasing = Releasing(instruction, self._store, self.bucket, decide, _for_bucket(context))
        try:
            while not _for_store(context).passed:
                if releasing.step():
                    return True
        except Exception:
            logger.exception("A release did not finish", hold=instruction.hold)
        return False

    def _keep_undecided(self, outcomes: list[Outcome], deadline: Deadline) -> None:
        Holding(self._way, self._store, self.bucket, deadline).keep(outcomes)


def _for_store(context: LambdaContext) -> Deadline:
    return Deadline(context).sooner_by(_AFTER_STORE_SECONDS)


def _for_bucket(context: LambdaContext) -> Deadline:
    return Deadline(context).sooner_by(_AFTER_BUCKET_SECONDS)
