"""Times train-lm beside KenLM's lmplz, and shows how it grows with the text and with the model."""

import shutil
from pathlib import Path

from harness import ASR_FST, options, run, table


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--lmplz", default=shutil.which("lmplz"), help="KenLM's program; by default from PATH")
    parser.add_argument("--memory", default="400M", help="the limit of both")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    text, tenth, out = args.data / "lm_text.txt", args.work / "lm_text_tenth.txt", args.work / "trained.arpa"
    tenth.write_bytes(b"".join(text.read_bytes().splitlines(keepends=True)[::10]))

    def perplexity(arpa: Path) -> str:
        printed = run(*ASR_FST, "perplexity", arpa, args.data / "dev-clean.text", "--utterance-ids").output
        return printed.splitlines()[-1].split()[1]

    rows: list[tuple[object, ...]] = []
    for name, source, order, prune in (
        ("3-gram, a tenth of the text", tenth, 3, "0 1 1"),
        ("3-gram", text, 3, "0 1 1"),
        ("4-gram", text, 4, "0 0 1 1"),
        ("4-gram, not pruned", text, 4, "0"),
    ):
        ours = run(
            *ASR_FST, "train-lm", source, out, "--order", order, "--prune", prune, "--memory", args.memory, repeats=2
        )
        rows.append((name, "train-lm", ours.seconds, round(ours.megabytes), perplexity(out), ""))
        if args.lmplz:
            files = ("--text", source, "--arpa", out, "--temp_prefix", args.work)
            peer = run(args.lmplz, "-o", order, "-S", args.memory, *files, "--prune", *prune.split(), repeats=2)
            rows.append(
                (name, "lmplz", peer.seconds, round(peer.megabytes), perplexity(out), ours.seconds / peer.seconds)
            )
    table("Estimating an LM", ("Model", "Program", "Seconds", "Peak MB", "Perplexity", "Our time / its time"), rows)
    print(f"\nThe bench set's 3gram.arpa, which lmplz made, has perplexity {perplexity(args.data / '3gram.arpa')}.")
    if not args.lmplz:
        print("lmplz was not found, so there are no ratios.")


if __name__ == "__main__":
    main()
