"""asr-fst prepare-lang"""

from pathlib import Path

import click

from asr_fst.cli._options import OUTPUT

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("folder", metavar="LANG", type=OUTPUT)
@click.option("--lexicon", type=FILE, help="Lines of `word [probability] token ...`.")
@click.option("--case", type=click.Choice(["upper", "lower"]), help="Turn the words of --lexicon to this case.")
@click.option("--text", "texts", type=FILE, multiple=True, help="A plain text or word list, whose words are added.")
@click.option("--transcripts", type=FILE, multiple=True, help="Like --text, with an utterance id first on each line.")
@click.option("--lm-text", type=FILE, help="Like --text, but --lexicon gains only the commonest of its new words.")
@click.option("--exclude", type=FILE, multiple=True, help="A Kaldi text file to take out of --lm-text for --lexicon.")
@click.option("--language", metavar="CODE", help="ISO 639, such as en or tr: for spelling numbers, and letter case.")
@click.option("--clean-text", type=bool, default=True, help="With false, all text is taken exactly as it is written.")
@click.option("--lm", "lms", type=FILE, multiple=True, help="An ARPA model, whose words and case cleaning keeps to.")
@click.option("--unit", type=click.Choice(["char", "bpe"]), default="char", help="What spells the words of a text.")
@click.option("--vocab-size", type=click.IntRange(3, 1 << 20), default=500, help="The most BPE tokens.")
@click.option("--tokens", type=FILE, help="A table that fixes the tokens and their columns; id 0 is the blank.")
@click.option("--model", help="A Hugging Face CTC model, by name or folder, that fixes the tokens.")
@click.option("--unknown-token", metavar="TOKEN", help="Pronounce the unknown word so, unless the lexicon has it.")
@click.option("--silence", metavar="TOKEN", help="The token of optional silence.  [default: SIL or sil, if there]")
@click.option("--sil-prob", type=float, help="Chance of silence between words.  [default: 0.5 with a silence token]")
def command(
    folder: Path,
    lexicon: Path | None,
    case: str | None,
    texts: tuple[Path, ...],
    transcripts: tuple[Path, ...],
    lm_text: Path | None,
    exclude: tuple[Path, ...],
    language: str | None,
    clean_text: bool,
    lms: tuple[Path, ...],
    unit: str,
    vocab_size: int,
    tokens: Path | None,
    model: str | None,
    unknown_token: str | None,
    silence: str | None,
    sil_prob: float | None,
) -> None:
    """Make a lang dir from a lexicon, from the words of texts, or from both.

    LANG gets tokens.txt, words.txt, lexicon.txt, L.pt and L_disambig.pt. Texts may be ordinary prose: LANG keeps
    the rules that clean them, for every command that is given it. With --model, LANG/text.txt has them in the model's
    alphabet, ready for train-lm. Words that --lexicon lacks are guessed as by g2p, and listed in LANG/guessed.txt.
    """
    from asr_fst.g2p.missing import GUESSED_FILE, guess_entries, missing_words
    from asr_fst.jobs.outputs import refuse_overwriting, whole_dir
    from asr_fst.lang.cleaning import Cleaner
    from asr_fst.lang.lang import SETTINGS, read_tokens
    from asr_fst.lang.language import language_tag
    from asr_fst.lang.lexicon import write_lexicon
    from asr_fst.lang.normalize import ALPHABET_FILE, cleaner_for_model, write_sentences
    from asr_fst.lang.prepare import LangBuilder
    from asr_fst.lang.style import choose_rules
    from asr_fst.lang.vocabulary import count_clean_words, count_fields, count_words, read_texts
    from asr_fst.lm.arpa import arpa_words

    if lm_text and not lexicon:
        texts, lm_text = (lm_text, *texts), None
    if not (lexicon or texts or transcripts):
        raise click.UsageError("give --lexicon, --text or --transcripts")
    if exclude and not lm_text:
        raise click.UsageError("--exclude needs --lexicon and --lm-text")
    if case and not lexicon:
        raise click.UsageError("--case needs --lexicon")
    if tokens and model:
        raise click.UsageError("give --tokens or --model, not both")
    language = language_tag(language or "")
    rewritten = {(folder / name).resolve() for name in ("lexicon.txt", "tokens.txt")}
    inputs = [path for path in (lexicon, tokens, *texts, *transcripts) if path and path.resolve() not in rewritten]
    refuse_overwriting(folder, *inputs, *lms, *exclude, *filter(None, [lm_text]))
    table, tokenizer = read_tokens(tokens) if tokens else None, b""
    with whole_dir(folder, SETTINGS) as partial:
        if model:
            from asr_fst.hub.ctc import CtcVocabulary
            from asr_fst.hub.source import Source

            vocabulary = CtcVocabulary(Source.find(model))
            table, tokenizer = vocabulary.tokens, vocabulary.tokenizer
        if lexicon:
            builder = LangBuilder.from_lexicon(lexicon, table, case)
            rules = choose_rules([], language, [entry.word for entry in builder.entries], table, bool(model))
            known = Cleaner(rules, {entry.word for entry in builder.entries}) if clean_text else None
            missing = missing_words(builder.entries, known, texts, transcripts, lm_text, exclude)
            if guessed := guess_entries(missing, builder):
                write_lexicon(guessed, partial / GUESSED_FILE)
                builder = builder.with_entries(guessed)
        else:
            if model and table:
                rules = (cleaner := cleaner_for_model(table, texts, transcripts, language)).rules
                write_sentences(texts, transcripts, cleaner if clean_text else None, partial / "text.txt")
                for path, text in read_texts(texts, transcripts) if clean_text else ():
                    cleaner.log_changes(count_fields(text), path)
                counts = count_words([partial / "text.txt"])
            elif clean_text:
                given = dict.fromkeys(word for lm in lms for word in arpa_words(lm))
                counts, rules = count_clean_words(texts, transcripts, language, given, table)
            else:
                counts = count_words(texts, transcripts)
            builder = LangBuilder.from_words(counts, unit, vocab_size, table, tokenizer)
        if clean_text:
            rules.save(partial)
            if model and table:
                table.write(partial / ALPHABET_FILE)
        if unknown_token:
            builder = builder.with_unknown(unknown_token)
        lang = builder.write(partial, silence, sil_prob, earlier=folder)
    click.echo(f"{folder}: {lang.summary()}")
