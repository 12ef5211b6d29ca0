"""`asr-fst g2p`, mostly on made-up languages whose rules give the answers."""

import gzip
import random
import re
import subprocess
import sys
import unicodedata
import zlib

import pytest
from click.testing import CliRunner

from asr_fst.cli import main
from asr_fst.g2p import pronouncer
from asr_fst.lang.lexicon import read_lexicon

SYLLABLES = [onset + vowel for onset in ("b", "c", "ch", "l", "x", "h", "t") for vowel in "aeio"]


def by_rule(word):
    """c is soft before e and i, ch is one sound and x two, and h is silent."""
    for letters, sounds in (("ch", "C"), ("c(?=[ei])", "s"), ("c", "k"), ("x", "ks"), ("h", "")):
        word = re.sub(letters, sounds, word)
    return ["CH" if sound == "C" else sound.upper() for sound in word]


def made_up(syllables=SYLLABLES, count=1300):
    """Words to learn from, and fifty others."""
    rng = random.Random(0)
    words = list(dict.fromkeys("".join(rng.choices(syllables, k=rng.randint(2, 4))) for _ in range(count)))
    return words[50:], words[:50]


def lines(words, say=by_rule):
    return "".join(f"{word} {' '.join(say(word))}\n" for word in words)


KNOWN, NEW = made_up()
LEXICON = lines(KNOWN)


@pytest.fixture
def g2p(tmp_path, monkeypatch):
    """g2p(lexicon, words, *options) is the command's result. Models are cached in the test's folder."""
    monkeypatch.setattr(pronouncer, "cache_dir", lambda: tmp_path)

    def run(lexicon, words, *options):
        for name, text in (("lexicon", lexicon), ("words", words if isinstance(words, str) else "\n".join(words))):
            (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        arguments = ["g2p", str(tmp_path / "lexicon"), str(tmp_path / "words"), *map(str, options)]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return run


def test_new_words_follow_the_rules_in_the_order_given(g2p):
    result = g2p(LEXICON, NEW + NEW[:3])
    assert result.stdout == lines(NEW) and "Warning" not in result.stderr


def test_guesses_differ_and_are_a_lexicon_with_the_best_first(g2p, tmp_path):
    lexicon = LEXICON + lines([word for word in KNOWN[::4] if "o" in word], lambda w: by_rule(w.replace("o", "u")))
    (tmp_path / "out").write_text(g2p(lexicon, "bolate", "--nbest", 2, "--probabilities").stdout)
    best, second = read_lexicon(tmp_path / "out")
    assert best[1:3] == (tuple("BOLATE"), 1) and second.tokens == tuple("BULATE") and 0.01 < second.probability < 1


def test_words_of_the_lexicon_keep_their_lines(g2p):
    lexicon = LEXICON + "tab 0.2 T A P\ntab 0.9 T A B\nTab T E B\n<unk> SPN\n42 F O T I\n"
    assert g2p(lexicon, "tab Tab <UNK> 42").stdout == "tab T A B\ntab T A P\nTab T E B\n<UNK> SPN\n42 F O T I\n"


@pytest.mark.parametrize("stored", [str.lower, str.upper, str.title])
def test_case_does_not_matter(g2p, stored):
    words = [case(word) for word in NEW[:9] for case in (str.lower, str.upper, str.title)]
    assert g2p(lines(map(stored, KNOWN), lambda w: by_rule(w.lower())), words).stdout == lines(
        words, lambda word: by_rule(word.lower())
    )


SCRIPTS = {
    "cyrillic": ({"ма": "m a", "щу": "ʃ tʃ u", "ль": "l", "я": "j a"}, str.upper),
    "hindi": ({"का": "k aa", "कि": "k i", "मा": "m aa", "मि": "m i", "ल": "l a"}, str),
    "chinese": ({"中": "zh o ng1", "文": "w e n2", "啊": "a5", "窗": "ch u a ng1", "你": "n i3"}, str),
    "pinyin": ({"ma1": "m a1", "ma3": "m a3", "ni3": "n i3", "ni2": "n i2", "hao4": "h ao4"}, str),
    "buckwalter": ({"ta": "t a", "Ta": "tq a", "si": "s i", "Si": "sq i", "Hu": "hq u"}, str),
    "turkish": (
        {"kı": "k ɯ", "ki": "k i", "lı": "l ɯ", "li": "l i", "ş": "ʃ"},
        lambda word: word.replace("i", "İ").upper(),
    ),
    "accents": ({"té": "t e", "te": "t ə", "l'a": "l a", "ü": "y"}, lambda w: unicodedata.normalize("NFD", w)),
    "quotes": ({"te": "t ə", "l'a": "l a", "mi": "m i", "o": "o"}, lambda word: word.replace("'", "\u2019")),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_other_scripts(g2p, name):
    sounds, typed = SCRIPTS[name]
    known, new = made_up(list(sounds), 600)

    def say(word):
        return [sounds[part] for part in re.findall("|".join(sounds), word)]

    expected = "".join(f"{typed(word)} {' '.join(say(word))}\n" for word in new)
    assert g2p(lines(known, say), map(typed, new)).stdout == expected


def test_a_new_korean_syllable_is_read_from_its_letters(g2p):
    assert g2p("가 k a\n나 n a\n노 n o\n간 k a N\n", "곤").stdout == "곤 k o N\n"


def test_a_guess_has_one_main_stress(g2p):
    def say(word):  # the stress is on any one syllable, so letters nearby do not tell
        stressed = zlib.crc32(word.encode()) % (len(word) // 2)
        return [c + "01"[i // 2 == stressed] if c in "ao" else c for i, c in enumerate(word)]

    known, new = made_up(["bala", "lota", "to", "ba", "lo"])
    assert [line.count("1") for line in g2p(lines(known, say), new).stdout.splitlines()] == [1] * len(new)


@pytest.mark.parametrize(
    ("word", "cause"),
    [("bañe", "'ñ'"), ("таб", "'т'"), ("ba2", "digits"), ("-", "without letters"), ("[bat]", "tag"), ("!BAT", "tag")]
    + [("ba" * 51, "longer than 100"), ("hh", "silent"), ("nose", "'n'")],
)
def test_a_word_that_cannot_be_guessed_is_named_and_left_out(g2p, word, cause):
    lexicon = LEXICON + "b2 B E T O\nba-ba B A B A\n<unk> SPN\n!SIL SIL\n[noise] NSN\n++NOISE++ +NOISE+\nSIL SIL\n"
    result = g2p(lexicon, [word, NEW[0]])
    assert result.stdout == lines(NEW[:1]) and cause in result.stderr and word[:40] in result.stderr
    assert g2p(lexicon, word).exit_code == 1


def test_tiny_lexicons(g2p):
    result = g2p("cat K AE T\ndog D AO G\n", "cog tag")
    assert result.stdout == "cog K AO G\ntag T AE G\n" and "only 2 word(s)" in result.stderr
    assert "discounts" not in result.stderr
    assert g2p("a A\n", "aa").stdout == "aa A A\n"
    assert g2p("<unk> SPN\n", "<unk> a").stdout == "<unk> SPN\n"
    assert g2p("a A\n", "").exit_code == 0


def test_files_as_people_save_them(g2p):
    saved = "\ufeff" + "\r\n\r\n".join(LEXICON.replace(" ", "\t").splitlines()[::-1])
    assert g2p(gzip.compress(saved.encode()), "\ufeff" + " \r\n".join(NEW)).stdout == lines(NEW)


def test_the_cache_goes_by_content_and_mends_itself(g2p, tmp_path):
    assert g2p("ab A B\n", "ba").stdout == "ba B A\n"
    (model,) = (tmp_path / "g2p").glob("[!.]*")
    whole, made = model.read_bytes(), model.stat().st_ino
    assert g2p("ab A B\n", "bb").stdout == "bb B B\n" and model.stat().st_ino == made
    for damaged in (b"", whole[:-9], whole[:-900] + b"\x7f" * 900):
        model.write_bytes(damaged)
        assert g2p("ab A B\n", "ba").stdout == "ba B A\n" and model.read_bytes() == whole
    assert g2p("ab A P\n", "ba").stdout == "ba P A\n"


def test_pipes():
    script = f'echo ba | "{sys.executable}" -m asr_fst g2p <(echo ab A B)'
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == "ba B A\n"


def test_held_out_words_of_cmudict(g2p, shared_data):
    known, held_out = [], {}
    for word, tokens, *_ in read_lexicon(shared_data("formats") / "lexicon" / "cmudict.dict"):
        line = " ".join([word, *(token.rstrip("012") for token in tokens)])
        (known if zlib.crc32(word.encode()) % 20 else held_out.setdefault(word, [])).append(line)
    right = sum(line in held_out[line.split()[0]] for line in g2p("\n".join(known), held_out).stdout.splitlines())
    assert right / len(held_out) > 0.74
