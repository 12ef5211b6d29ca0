from asr_fst.cli import run

run()
