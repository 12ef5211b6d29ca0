import fcntl

import click


@click.command(hidden=True)
@click.argument("descriptor", type=int)
@click.argument("work_dir")
def command(descriptor: int, work_dir: str) -> None:
    """Lock WORK_DIR through the caller's open file DESCRIPTOR, until the caller and all its children have ended."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise click.ClickException(f"another run is using {work_dir}; wait for it, or use --work-dir") from None
