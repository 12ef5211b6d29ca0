"""The cleaning rules, and their choice for a corpus."""

import random
import unicodedata
from collections import Counter

import pytest
from icu4py.messageformat import MessageFormat

from asr_fst.errors import InputError
from asr_fst.fst.symbols import SymbolTable
from asr_fst.lang.cleaning import Cleaner
from asr_fst.lang.language import language_tag
from asr_fst.lang.numbers import LANGUAGES
from asr_fst.lang.rules import Rules
from asr_fst.lang.style import choose_rules


def clean(text, language="", known=(), corpus=None, **options):
    """By the rules that suit `corpus`, which by default is the text itself."""
    rules = choose_rules([Counter((corpus or text).split(" "))], language, known, **options)
    return " ".join(Cleaner(rules, known).sentence(text.split(" ")))


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("“It’s a well-known café,” said Mr. O'Neil—twice...no?", "it's a well known café said mr o'neil twice no"),
        ("He said 'go home' to the boys' ﬁrst ＣＤ.", "he said go home to the boys first cd"),
        ("No\xa0break, ze\u200bro hy\xadphen\ufeff cafe\u0301 😀 ™", "no break zero hyphen café"),
        ("Oh [noise], <unk> {Breath} ++UM++ [door slams].", "oh [noise] <unk> {Breath} ++UM++ [door_slams]"),
        ('As cited[1] in {"a":b} <=>', "as cited 1 in a b"),
        ("„Große Straße“ – GROẞ!", "große straße groß"),
        ("Η ΟΔΟΣ, ο Σοφός; ναι.", "η οδος ο σοφός ναι"),
        ("İzmir’de Irmak sıcak.", "izmir'de ırmak sıcak"),
        ("I saw İzmir, and I liked it. " + "So it is. " * 9, "i saw izmir and i liked it" + " so it is" * 9),
        ("हिंदी में क्\u200dषमा, \u095bरा।", "हिंदी में क्षमा ज\u093cरा"),
        ("كَتَبَ الـــوَلَدُ، ﻻ؟", "كتب الولد لا"),
        ("می\u200cخواهم \u200cکتاب.", "می\u200cخواهم کتاب"),
        ("שָׁלוֹם, עולם", "שלום עולם"),
        ("他说：“我用iPhone[noise]打电话。”", "他 说 我 用 iphone [noise] 打 电 话"),
        ("ｺｰﾋｰを飲む。", "コ ー ヒ ー を 飲 む"),
        ("ผมชอบกินข้าว\u200bน้ำ", "ผม ชอบ กิน ข้าว น้ำ"),
        ("La col·lecció, ¿no?", "la col·lecció no"),
        ("Room 101, at 3.5%", "room 101 at 3 5"),
    ],
)
def test_prose_of_no_named_language(written, said):
    assert clean(written) == said


@pytest.mark.parametrize(
    ("language", "written", "said"),
    [
        ("en", "1,234.5 -5 3-5", "one thousand two hundred thirty four point five minus five three five"),
        ("en", "In 1984, the 1990s; 21st", "in nineteen eighty four the nineteen nineties twenty first"),
        ("en", "$3.50 $1 £2", "three dollars fifty one dollar two pounds"),
        ("en", "5 % $5 million R&D", "five percent five million dollars r and d"),
        ("en", "At 3:00, 3:45; 007 mp3 1.2.3", "at three three forty five zero zero seven mp three one two three"),
        ("en", "1" * 5000, " ".join(["one"] * 5000)),
        ("de", "Am 3. Mai, der 2. Tag, um 8. Dann", "am dritten mai der zweite tag um acht dann"),
        ("de", "1.200 2,5 3,50 €", "eintausendzweihundert zwei komma fünf drei euro fünfzig"),
        ("de", "1984", "neunzehnhundertvierundachtzig"),
        ("tr", "IŞIK 3. kat %25 3'te 2,05 ₺5", "ışık üçüncü kat yüzde yirmi beş üç'te iki virgül sıfır beş beş lira"),
        ("hi", "५ 1,00,000 ₹10 5%", "पाँच एक लाख दस रुपए पाँच प्रतिशत"),
        ("zh", "2005年有101个，涨了5%。", "二 零 零 五 年 有 一 百 零 一 个 涨 了 百 分 之 五"),
        ("fr", "Le 1er, 1\u202f000,5 €", "le premier mille virgule cinq euros"),
        ("fa", "۱۲", "دوازده"),
        ("bn", "৫ টাকা", "৫ টাকা"),
    ],
    ids=lambda value: value[:12],
)  # fmt: skip
def test_numbers(language, written, said):
    assert clean(written, language, corpus="Some prose, 不分词的句子。") == said


def test_icu_has_rules_for_each_language_that_is_said_to_have_them():
    english = MessageFormat("{n,spellout}", "en").format({"n": 2345})
    for language in LANGUAGES:
        words = Cleaner(Rules(language)).sentence(["2345", "0.5", "$2", "7%"])
        assert not any(map(str.isdigit, "".join(words))), language
        assert (MessageFormat("{n,spellout}", language).format({"n": 2345}) == english) == (language == "en")


@pytest.mark.parametrize(
    "text",
    [
        "HE'S AT THE BOYS' 'N' GIRLS' SCHOOL <UNK> [noise] 'EM",
        "an x-ray of new_york th- the 1 2 ni3",
        "DIE STRAßE IST GROß",
        "而 对 楼市 成交 抑制 作用 最 大 的 限购 KTV",
        "IŞIK İÇİN",
    ],
)
def test_a_clean_corpus_stays_as_it_is(text):
    assert clean(text) == text


def test_prose_takes_the_style_of_a_clean_corpus():
    assert clean("It’s well-known--really.", corpus="AN X-RAY") == "IT'S WELL-KNOWN REALLY"
    assert clean("İki ırmak, bir.", corpus="IŞIK İÇİN") == "İKİ IRMAK BİR"


def test_the_words_of_a_lexicon_are_left_alone_and_set_the_case():
    known = {
        "U.S.",
        "C",
        "C++",
        "X-RAY",
        "'EM",
        "IN",
        "IN.",
        "7",
        "THE",
        "iPhone",
        unicodedata.normalize("NFD", "CAFÉ"),
    }
    written = "The U.S., (C++), x-ray; ’em in. 7 8 IPHONE café, new-ish"
    assert clean(written, "en", known) == "THE U.S. C++ X-RAY 'EM IN 7 EIGHT iPhone CAFE\u0301 NEW ISH"
    assert clean("THE C' 'the c'", "en", known) == "THE C' THE C"
    assert clean("Die Straße, das HAUS.", "de", {"die", "das", "Straße", "Haus"}) == "die Straße das Haus"
    assert clean("北京大学的学生。", "", {"北京", "北京大学", "学生"}) == "北京大学 的 学生"
    assert clean("كَتَبَ كتب.", "", {"كَتَبَ"}) == "كَتَبَ كَتَبَ"


def test_what_a_models_tokens_can_write_is_kept():
    def written(letters, text):
        return clean(text, "en", tokens=SymbolTable(["<blk>", "|", *letters]), pretrained=True)

    assert written("ACEFOTW", "Café, 2 [noise]") == "CAFE TWO"
    assert written("acefotwéC,", "Café, 2!") == "Café, two"


def test_cleaning_twice_changes_nothing():
    rng = random.Random(0)
    pieces = [*"aAIİıiß'’-.,%$ 019[]<>ΣςÉ中か๊กำकि्ل\u064e\u0301\u0307\u200b\u200c\u200d\xa0ﬁＡǅŉ&_", "st", " ", "[x]"]
    for _ in range(60):
        choices = (
            ["", "en", "de", "tr", "zh"],
            ["lower", "upper", ""],
            [False, True],
            ["", "'", "'-_ß"],
            [False, True],
        )
        cleaner = Cleaner(Rules(*map(rng.choice, choices), rng.choice(["", "", "AEINOST'"])))
        for _ in range(60):
            text = "".join(rng.choices(pieces, k=rng.randint(1, 8)))
            once = cleaner.sentence(text.split(" "))
            assert cleaner.sentence(once) == once, (cleaner.rules, text)
            assert all(word.split() == [word] for word in once)


@pytest.mark.parametrize("filler", ["-", "'", "<a", "[b ", "中"])
def test_a_long_field_takes_no_time(filler):
    assert Cleaner(Rules("de"), {"a"}).sentence(["a,", filler * 50_000 + ",z"])[-1] == "z"


def test_language_codes():
    assert [*map(language_tag, ["", "EN", "deu", "cmn", "pt-BR"])] == ["", "en", "de", "zh", "pt_BR"]
    with pytest.raises(InputError, match="ISO 639"):
        language_tag("german")
