"""The `asr-fst` command. Each public module here is one subcommand, and has a click `command`."""

import atexit
import errno
import gc
import importlib
import inspect
import logging
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from asr_fst.errors import InputError
from asr_fst.recipe.layout import maker_hint

_GROUPS = {
    "Everyday": "transcribe align-audio segment new-recipe score info",
    "Data": "prepare-data prepare-corpus validate-data-dir fix-data-dir "
    "subset-data-dir split-data-dir combine-data-dirs",
    "Lexicon, LM and graph": "prepare-lang validate-lang g2p train-lm perplexity arpa-to-fst compile-hlg",
    "Acoustic model": "compute-fbank check-data train align fit-transcripts compute-emissions",
    "Decoding and lattices": "decode rescore tune-weights nbest oracle prune-lattices merge-decodes report",
    "Export": "export-blob export-onnx export-c calibrate export-fst export-lattices export-ctm export-stm",
    "For scripts": "job root copy-file sym2int int2sym",
}


def find_command(name: str) -> click.Command | None:
    if not re.fullmatch("[a-z][a-z0-9-]*", name) or not find_spec(module := f"{__name__}.{name.replace('-', '_')}"):
        return None
    command: click.Command = importlib.import_module(module).command
    return command


class _Commands(click.Group):
    """Imports only the subcommand that runs, and turns users' faults into one-line messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return " ".join(_GROUPS.values()).split()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return find_command(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for title, names in _GROUPS.items():
            with formatter.section(title):
                texts = {name: inspect.cleandoc(getattr(find_command(name), "help", "")) for name in names.split()}
                formatter.write_dl(
                    [(name.ljust(width), re.split(r"(?<=\.)\s", text)[0]) for name, text in texts.items()]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from None
        except click.BadParameter as error:
            if missing := re.search(r"'(.*)' does not exist", error.message):
                message = error.message.removesuffix(".") + maker_hint(missing[1])
                raise click.BadParameter(message, error.ctx, error.param) from None
            raise
        except BrokenPipeError:
            raise
        except OSError as error:
            cause = (error.strerror or str(error)) + (maker_hint(error.filename) if error.errno == errno.ENOENT else "")
            raise click.ClickException(f"{error.filename}: {cause}" if error.filename else cause) from None
        except MemoryError:
            raise click.ClickException("out of memory") from None


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="asr-fst")
def main() -> None:
    """Speech recognition with weighted finite-state transducers."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger = logging.getLogger("asr_fst")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which torch may load, and which reports at length on all that is left
        gc.freeze()


def run(*first_arguments: str) -> None:
    """The program. Collecting garbage as often as Python does, and again at exit, is a third of a short command."""
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    main([*first_arguments, *sys.argv[1:]], prog_name="asr-fst")


def run_script(script: str) -> None:
    """Runs the subcommand that a stage script is named after."""
    run(Path(script).stem.replace("_", "-"))
