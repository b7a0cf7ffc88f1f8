"""The command line. Only the chosen command's code is imported, so that help comes at once."""

import argparse
import gc
import io
import json
import os
import sys
from collections.abc import Sequence
from importlib import metadata

from monitor_lab.cli.commands import COMMANDS
from monitor_lab.errors import InputError, LabError


def build_parser(chosen: Sequence[str]) -> argparse.ArgumentParser:
    """Only the `chosen` commands get their flags."""
    parser = argparse.ArgumentParser(
        prog="monitor-lab",
        description="Optimize LLM-judge monitors, and test whether the gain is real.",
        epilog="Exit status: 0 done, 1 the run failed, 2 bad input or settings, 130 interrupted.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    parser.add_argument("--completion", choices=("bash", "zsh", "tcsh"), help="print a shell completion script")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, command in COMMANDS.items():
        own = commands.add_parser(name, help=command.help, description=command.help, allow_abbrev=False)
        if name in chosen:
            command.add_flags(own)
            own.add_argument("--json", action="store_true", help="print one JSON document alone on stdout")
    return parser


def _run(arguments: dict) -> None:
    from monitor_lab.cli import terminal

    # At the default of 700, collections over our libraries' objects leave the judge idle for 0.2 s at a time.
    gc.set_threshold(20_000)
    command, as_json = COMMANDS[arguments.pop("command")], arguments.pop("json")
    with terminal.LiveProgress() as progress:
        run = command.run(arguments, progress)
    if as_json:
        print(json.dumps(run.summary, indent=2))
    else:
        terminal.show(run)
    sys.stdout.flush()


def main(argv: Sequence[str] | None = None, *, command: str | None = None) -> int:
    words = [*([command] if command else []), *(sys.argv[1:] if argv is None else argv)]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        parser = build_parser(words[:1])
        arguments = vars(parser.parse_args(words))
        if arguments.pop("version"):
            print(f"monitor-lab {metadata.version('monitor-lab')}")
        elif shell := arguments.pop("completion"):
            import shtab

            print(shtab.complete(build_parser(list(COMMANDS)), shell))
        elif arguments["command"] is None:
            parser.print_help(sys.stderr)
            return 2
        else:
            _run(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (LabError, OSError) as error:
        from monitor_lab.cli.terminal import printable

        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("Interrupted. Finished replies are stored: run the same command again to resume.", file=sys.stderr)
        return 130
    return 0
