"""What the commands share in reading their arguments."""

from typing import Annotated, Any

import tyro

from worldwright.core.errors import UsageError
from worldwright.core.files import parse_json

EnvArgs = Annotated[str | None, tyro.conf.arg(metavar="JSON")]
Compile = Annotated[bool | None, tyro.conf.FlagConversionOff, tyro.conf.arg(metavar="{True,False}")]


def parse(cls: Any, command: str, args: list[str], **options: Any) -> Any:
    """Fill a dataclass from the command line."""
    config = (tyro.conf.DisallowNone, *options.pop("config", (tyro.conf.FlagCreatePairsOff,)))
    return tyro.cli(cls, prog=f"worldwright {command}", args=args, config=config, **options)


def env_arguments(text: str | None, flag: str = "--env-args") -> dict[str, Any]:
    """The value of a flag that gives an environment's arguments."""
    example = flag + """ '{"speed": 0.2}'"""
    try:
        arguments = parse_json(text or "{}", flag)
    except UsageError as error:
        raise UsageError(f"{error} Write it like {example}.") from None
    if not isinstance(arguments, dict):
        raise UsageError(f"{flag} must be a JSON object, like {example}.")
    return arguments


def reset_options(text: str | None, kind: type) -> Any:
    """The value of --options, which is a `kind`: one episode's dict, or a list of those."""
    options = None if text is None else parse_json(text, "--options")
    if options is not None and not isinstance(options, kind):
        example = '{"start": 0}' if kind is dict else '[{"start": 0}, {"start": 168}]'
        raise UsageError(f"--options must be a JSON {'object' if kind is dict else 'list'}, like '{example}'.")
    return options
