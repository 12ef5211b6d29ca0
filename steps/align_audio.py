#!/usr/bin/env -S sh -c 'exec "$(dirname "$0")/../utils/python.sh" "$0" "$@"'
"""Runs `asr-fst align-audio`; --help describes it."""

from asr_fst.cli import run_script

run_script(__file__)
