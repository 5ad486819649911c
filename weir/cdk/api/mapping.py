"""The mapping templates that turn a request into a call to SQS. Imports nothing from the CDK."""

from pydantic import AliasChoices

from weir.model.commands import Command, references
from weir.model.service import Service

# Unless it is encoded, a command's &, + and % are read as form syntax.
SEND_MESSAGE = "Action=SendMessage&MessageBody=$util.urlEncode($input.body)"
# A caller can choose `requestId`. By content, SQS would drop a resend without a word.
_NEVER_A_DUPLICATE = "MessageDeduplicationId=$util.urlEncode($context.extendedRequestId)"


def send_in_order(service: Service) -> str:
    """The message's group is the command's key."""
    types: dict[str, list[str]] = {}
    for name, rule in service.rules.items():
        types.setdefault(_key_field(rule.command), []).append(name)
    *others, last = types
    choice, key = "", _value_of(last)
    if others:
        tests = (" || ".join(f"$type == '{name}'" for name in types[each]) for each in others)
        branches = "#elseif".join(
            f"({test})$key{number}" for number, test in enumerate(tests, start=1)
        )
        values = (f"#set($key{n} = {_value_of(each)})" for n, each in enumerate([last, *others]))
        choice = (
            f"#set($type = {_value_of('type')}){''.join(values)}"
            f'#set($key = "#if{branches}#{{else}}$key0#end")'
        )
        key = "$key"
    return f"{choice}{SEND_MESSAGE}&MessageGroupId=$util.urlEncode({key})&{_NEVER_A_DUPLICATE}"


def _key_field(command: type[Command]) -> str:
    """By the one name that the request model lets in."""
    field = references(command)[0].field
    alias = command.model_fields[field].validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return next((each for each in choices if isinstance(each, str)), field)


def _value_of(field: str) -> str:
    if field.isascii() and field.isidentifier():
        return f"$input.path('$.{field}')"
    quoted = field.replace("'", "''")
    return f"$input.path('$').get('{quoted}')"  # a path would read its dots and brackets
