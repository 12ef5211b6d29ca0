"""Small corpora of punctuated, cased text in five languages, spoken by espeak-ng.

Each part of a sentence is written as people write it and, after `=`, as it is said.
"""

import csv
import ctypes
import random
import runpy
from pathlib import Path

import numpy as np
import soundfile

PARTS = {
    "en": [
        "Well,=well|“Yes,”=yes|Mr. O’Neil,=mr o'neil|Today=today|In 1984,=in nineteen eighty four",
        "it’s=it's|we saw=we saw|I bought=i bought|they sold=they sold",
        "3 cats=three cats|the 2nd café=the second café|a well-known car=a well known car|25%=twenty five percent",
        "— again!=again|in London.=in london|for $7?=for seven dollars|at home…=at home",
    ],
    "de": [
        "Heute=heute|„Ja“,=ja|Am 3. Mai=am dritten mai|Später=später",
        "kaufen wir=kaufen wir|sieht Jörg=sieht jörg|gibt’s=gibt's|holen Sie=holen sie",
        "12 Äpfel=zwölf äpfel|große Bücher=große bücher|2,5 Liter=zwei komma fünf liter|1.000 Eier=eintausend eier",
        "in Köln.=in köln|für 7 €!=für sieben euro|– oder?=oder|(zu Fuß).=zu fuß",
    ],
    "tr": [
        "İzmir’de=izmir'de|Irmak,=ırmak|“Evet,”=evet|Bugün=bugün|Işık=ışık",
        "12 elma=on iki elma|sıcak çay=sıcak çay|3. kitabı=üçüncü kitabı|%25 indirim=yüzde yirmi beş indirim",
        "İpek için=ipek için|ılık ılık=ılık ılık|yine=yine|(çabuk)=çabuk",
        "aldı.=aldı|istiyor!=istiyor|var mı?=var mı|gördü…=gördü",
    ],
    "hi": [
        "आज,=आज|“हाँ,”=हाँ|कल=कल|अरे!=अरे",
        "राम ने=राम ने|मैंने=मैंने|\u095bरा=ज\u093cरा|बच्\u200dचों ने=बच्चों ने",
        "३ किताबें=तीन किताबें|12 आम=बारह आम|₹10=दस रुपए|मीठे-मीठे फल=मीठे मीठे फल",
        "खरीदे।=खरीदे|देखे?=देखे|दिए!=दिए|लिए।=लिए",
    ],
    "zh": [
        "今天，=今 天|他说：=他 说|“好”，=好|2005年，=二 零 零 五 年",
        "我们买了=我 们 买 了|老师看到=老 师 看 到|妈妈想要=妈 妈 想 要",
        "12个苹果=十 二 个 苹 果|３本书=三 本 书|《红楼梦》=红 楼 梦|5%的水=百 分 之 五 的 水",
        "。=|吗？=吗|！=|……=",
    ],
}
VOICES = "m1 f1 m2 f2 m3 f3 m4 f4 m5 f5 m6 m7".split()  # noqa: SIM905


def sentence(language, rng):
    """As written, and the words that are said."""
    written, said = zip(*(rng.choice(part.split("|")).split("=") for part in PARTS[language]), strict=True)
    return ("" if language == "zh" else " ").join(written), " ".join(said).split()


def make_corpus(folder, language, sentences_a_voice):
    """Writes train.csv, wav/ and lm_text.txt, and returns the words of each utterance."""
    espeak = runpy.run_path(str(Path(__file__).parents[1] / "egs/demo/prepare.py"))["Espeak"]()
    rng, rows, truth = random.Random(0), [("audio", "speaker", "text")], {}
    (folder / "wav").mkdir(parents=True)
    for voice in VOICES:
        assert not espeak.library.espeak_SetVoiceByName(f"{language.replace('zh', 'cmn')}+{voice}".encode())
        for index in range(sentences_a_voice):
            name = f"{voice}-{index:03d}"
            written, truth[name] = sentence(language, rng)
            espeak.chunks, text = [], ("" if language == "zh" else " ").join(truth[name]).encode()
            espeak.library.espeak_SetParameter(espeak.SPEED, rng.randint(150, 200), 0)
            espeak.library.espeak_Synth(text, ctypes.c_size_t(len(text) + 1), 0, 1, 0, 1, None, None)
            samples = np.pad(np.frombuffer(b"".join(espeak.chunks), np.int16) / 65536, 2000)
            noise = np.random.default_rng(index).normal(0, 0.002, len(samples))
            soundfile.write(folder / f"wav/{name}.wav", samples + noise, espeak.rate)
            rows.append((f"wav/{name}.wav", voice, written))
    with (folder / "train.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    (folder / "lm_text.txt").write_text("".join(sentence(language, rng)[0] + "\n" for _ in range(300)), "utf-8")
    return truth
