from asr_fst.cli import main

main(prog_name="asr-fst")
