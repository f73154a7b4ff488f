"""The words that turn a statement into another one, in English and Korean: numbers, codes and negations."""

import re
from decimal import Decimal
from itertools import pairwise

_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
_MONTHS = "january february march april may june july august september october november december"
_VALUES = {
    **{word: n for n, word in enumerate(f"{_UNITS} seventeen eighteen nineteen".split())},
    **{word: 10 * n for n, word in enumerate("twenty thirty forty fifty sixty seventy eighty ninety".split(), 2)},
    **{word: n for words in (_ORDINALS, _MONTHS, "once twice") for n, word in enumerate(words.split(), 1)},
    **{word: n for n, word in enumerate("한 두 세 네 다섯 여섯 일곱 여덟 아홉 열".split(), 1)},
    **{word: n for n, word in enumerate("하루 이틀 사흘 나흘".split(), 1)},
}
_SCALES = {"백": 100, "천": 1000, "만": 10**4, "백만": 10**6, "천만": 10**7, "억": 10**8}
_SCALES |= {"hundred": 100, "thousand": 1000, "million": 10**6, "billion": 10**9}
_SPELLED = "|".join(word for word in _VALUES if word.isascii() and word != "may")
_COUNTERS = "번|개|명|시간|시|달|장|대|차례|배|가지|주|해|곳|병|잔|알|사람"

NUMBER = re.compile(
    r"(?<![A-Za-z\d_])(?<![A-Za-z]-)[-−+.]?\d+(?:[.,:/-]\d+)*|[<>≤≥±%$€£¥₩°℃℉²³¼½¾⅐-⅞]|(?<=\d )[-+*/×](?= \d)"
    rf"|(?i:\b(?!(?<=at )once)(?:{_SPELLED}|hundred|thousand|million|billion|half|double|triple|dozen)\b"
    r"|\b(?:hourly|daily|weekly|monthly|quarterly|yearly|annually|(?:mon|tues|wednes|thurs|fri|satur|sun)days?)\b)"
    rf"|(?<![가-힣])(?:(?:열|스물|서른)?(?:한|두|세|네|다섯|여섯|일곱|여덟|아홉)|열|스무|서른)\s?(?:{_COUNTERS})"
    r"|(?<![가-힣])(?:[일이삼사오육칠팔구]?[십백천만억])+[일이삼사오육칠팔구]?\s?(?:원|일|년|개월|분|초|회|명|퍼센트)"
    r"|하루|이틀|사흘|나흘|열흘|보름|절반|매[일주월년]|[월화수목금토일]요일"
)
# Letters with digits, capitals, and names from programs.
CODE = re.compile(
    r"(?<![\w.-])(?:[A-Za-z][A-Za-z_.-]{0,40}\d(?:[\w.-]*\w)?|[A-Za-z]+_\w+|[a-z]+[A-Z]\w*|[A-Z]{2,}\b|[B-HJ-Z]\b[+#]*)",
    re.ASCII,
)
NEGATION = re.compile(
    r"(?i:\b(?:not|no|never|none|nor|neither|nobody|nothing|cannot|without|unless|except|avoid"
    r"|prohibited|forbidden|banned|[a-z]+n['’]t)\b)|≠|!="
    r"|않|없|못|아[니닌님닙닐]|금지|엄금|불가|불허|제외|지\s?(?:마(?=[라세시십])|말)"
    r"|(?<![가-힣])(?:금[한합함]|안(?=\s|[되된돼됩됨하한함합해]))"
)
NEGATIVE_PREFIXES = ("un", "non", "dis", "in", "im", "il", "ir", "de", "불", "비", "미", "무", "부")
# Words that may come, go or change places with each other while a sentence keeps its sense.
FILLERS = frozenset("a an the An The please Please also that which".split())
PARTICLES = frozenset("은는이가을를")  # no fillers: they tell who does what to whom

_AMOUNT = re.compile(rf"(?<![A-Za-z\d])(\d+(?:,\d{{3}})*(?:\.\d+)?)\s?({'|'.join(sorted(_SCALES, reverse=True))})?")
_WORD = re.compile(r"[a-z]+|(?<![가-힣])(?:" + "|".join(word for word in _VALUES if not word.isascii()) + ")")


def figures(text: str) -> set[Decimal]:
    """The values that a text writes in digits: 50,000 and 5만 are one."""
    amounts = _AMOUNT.findall(CODE.sub(" ", text))
    return {Decimal(digits.replace(",", "")) * _SCALES.get(scale, 1) for digits, scale in amounts}


def spelled_figures(text: str) -> set[Decimal]:
    """The values that a text may be writing in words."""
    values = [_VALUES.get(word, -1) for word in _WORD.findall(text.lower())]
    compounds = (tens + unit for tens, unit in pairwise(values) if tens >= 20 and 0 < unit < 10)
    return {Decimal(value) for value in (*values, *compounds) if value >= 0}
