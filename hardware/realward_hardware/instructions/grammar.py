"""Parses a sentence as a request for one of the arm's skills. Every word must fit the grammar.

Sentence embeddings barely notice a negation, and no list of negations is ever complete. So this
lists what is allowed: a wording that nobody foresaw is not understood, and moves nothing.
"""

import re
import unicodedata

from realward_hardware.instructions import vocabulary as v
from realward_hardware.instructions.vocabulary import one_of

_PUNCTUATION = r"[.,;:!?()\"“”„«»*\u2013\u2014]| -+ "
_THE = "(?:(?:the|that|this|a) )?"
_PART = "(?:the (?:middle|centre|center|inside|bottom) of )?"
_SIDE = "(?: (?:over )?there| (?:on|to) (?:the|your) {})?"
_THINGS = {
    "OBJECT": f"{_THE}(?:{v.LOOK} )?(?:(?P<colour>{v.COLOUR})(?: colou?red)? {v.OBJECT}"
    f"|{v.OBJECT} (?:(?:that|which) is |thats )(?P<later>{v.COLOUR}))"
    "(?: (?:over )?there| in front of you| you see)?",
    "BOWL": f"{_PART}{_THE}(?:{v.BOWL_LOOK} ){{0,2}}{v.BOWL}{_SIDE.format('left')}",
    "MAT": f"{_PART}{_THE}(?:{v.MAT_LOOK} ){{0,2}}(?:{v.MAT}|(?:black|dark) surface)"
    f"{_SIDE.format('right')}",
    "TABLE": f"{_THE}{v.TABLE}",
}
_IT = f"(?:OBJECT|it|that|(?:the|that) {v.OBJECT})"
_THEN = " (?:and then |and |then )?"
_UP = f"(?:(?:straight |right )?{v.UP})"
_HELD = f"(?:{_UP}|there|steady)"
_ARRIVES = one_of("is, sits, lies, rests, lands, ends up, reaches, gets, touches")
_UNTIL = f"(?:until|till|so|so that) (?:it {_ARRIVES}|its)"

_TAKE = one_of(
    f"""(?:{v.LIFT}|{v.GRASP})(?: up)? {_IT}(?: {_UP})*, {v.LIFT_WITH_UP} up {_IT}(?: {_UP})*,
    {v.LIFT_WITH_UP} {_IT}(?: {_UP})+, give {_IT} a (?:lift|hoist|boost),
    (?:{v.LIFT}|pick up|grab|grasp) OBJECT on TABLE, remove {_IT} from TABLE"""
)
_TAKE_MORE = one_of(
    f"""{_TAKE}, {v.LIFT}(?: {_UP})*, (?:keep|hold) {_IT}(?: {_HELD})+, hold,
    show (?:it|me)(?: to me)?"""
)
_TO_BOWL = f"(?:(?:down|over|away|off|back|across|right|straight) )*(?:from TABLE )?{v.INTO} BOWL"
_PLACE = one_of(
    f"""(?:{v.PUT}|{v.MOVE})(?: down| away)?(?: {_IT})? {_TO_BOWL}, release {_IT} into BOWL,
    (?:{v.PUT}|{v.MOVE}) {_TO_BOWL} OBJECT, {v.INTO} BOWL {v.PUT} OBJECT, fill BOWL with OBJECT,
    {v.CARRY}(?: {_IT})? (?:over |across )?(?:to|into) BOWL,
    (?:{v.LIFT}|scoop) {_IT}(?: up)? into BOWL, {v.MOVE} {_IT} {_UNTIL} {v.INTO} BOWL,
    let {_IT} (?:drop|fall) {v.INTO} BOWL"""
)
_LET_GO = one_of(f"release(?: {_IT})?, let go(?: of {_IT})?, let {_IT} (?:go|drop|fall)")
_RELEASE = f"(?:{_LET_GO}|(?:{v.PUT}|leave) {_IT})(?: (?:in|inside|there|down))*"
_PLACE_HELD = one_of(
    f"""{_PLACE}, (?:{_LET_GO}|leave {_IT}) (?:{v.INTO}|over|above) BOWL,
    (?:{v.MOVE}|{v.CARRY}) {_IT} (?:over|above) BOWL{_THEN}{_RELEASE}"""
)
_TO_MAT = f"(?:{v.ALONG} )*(?:right |straight )?(?:{v.ONTO}|{_UNTIL}(?: {v.ONTO})?) MAT"
_PUSHED = one_of(
    f"""(?:{v.PUSH}|{v.PUSH_TO}|{v.MOVE}|take|put|place|set|position)(?: over)? {_IT}(?: sliding)?
    {_TO_MAT},
    give {_IT} a (?:little |gentle )?{v.PUSH} {_TO_MAT}"""
)
_BY_PUSHING = "(?: (?:by (?:push|slid|shov|nudg|dragg)ing(?: it)?|with a push)(?: there)?)?"
_FOUND = f"(?:(?:{v.FIND} |take |get |grab )?OBJECT{_THEN})?"
_SKILLS = {
    "lift": f"{_FOUND}(?:{v.GRASP} and {v.LIFT} {_IT}|{_TAKE})(?:{_THEN}{_TAKE_MORE}){{0,2}}",
    "place": f"{_FOUND}(?:(?:{_TAKE}{_THEN}){{1,2}}{_PLACE_HELD}|(?:pick (?:up )?and )?{_PLACE})"
    f"(?:{_THEN}{_PLACE_HELD})?(?:{_THEN}{_RELEASE})?",
    "push": f"(?:{v.WITHOUT_LIFTING} )?{_FOUND}{_PUSHED}{_BY_PUSHING}(?: {v.WITHOUT_LIFTING})?",
}
_REQUESTS = {skill: re.compile(pattern) for skill, pattern in _SKILLS.items()}
_VERB = re.compile(
    "|".join([v.GRASP, v.LIFT, v.LIFT_WITH_UP, v.PUSH, v.PUSH_TO, v.PUT, v.CARRY, v.MOVE])
)

_BECOMES = one_of("be, go, get, end up, come, land, sit, is, gets, goes, ends up, lands")
_WANTED = re.compile(
    one_of(
        f"""{v.WISH} OBJECT(?: to)?(?: {_BECOMES})?, OBJECT {v.DUTY} {_BECOMES},
        OBJECT (?:goes|belongs|needs)"""
    )
    + r" (\w+)(.*)"
)
_VERBLESS = re.compile(
    "OBJECT ((?:into|onto|to) (?:BOWL|MAT)|up)|(up|\\w+ (?:BOWL|MAT)) with OBJECT"
)
_PURPOSE = re.compile(r" so (?:that )?(?:i|we) can(?: \w+){1,6}$")
_AGAINST = re.compile(rf"\b(?:{v.NEGATION}|{v.STOP})\b")


def clauses_of(text: str) -> list[str]:
    """Split text at punctuation into lower-case clauses. Any other symbol counts as a word."""
    text = re.sub("['`\u00b4\u2018\u2019\u02bc]", "", text).replace("&", " and ")
    parts = re.split(_PUNCTUATION, unicodedata.normalize("NFKC", text).casefold())
    clauses = (" ".join(re.findall(r"\w+|[^\w\s-]", part)) for part in parts)
    return [clause for clause in clauses if clause]


def without_courtesy(text: str) -> str:
    """Strip greetings and politeness: "Hey, could you wave, please?" gives "wave"."""
    words = " ".join(re.sub(rf"\b{v.COURTESY}\b", "", " ".join(clauses_of(text))).split())
    while shorter := re.match(f"(?:{v.ASKING}|{v.OPENING}) (.+)", words):
        words = shorter[1]
    while shorter := re.fullmatch(f"(.+?) {v.CLOSING}", words):
        words = shorter[1]
    if asked := re.fullmatch(f"{v.ASKING_ANY_FORM} (.+)", words):
        words = re.sub(r"(?:^|(?<=and )|(?<=then ))\w+", lambda m: _plain(m[0]), asked[1])
    return words


def is_bare_stop(text: str) -> bool:
    """Whether a clause means "stop" only because it has no object, as "hold up" does."""
    return any(re.fullmatch(v.STOP_WHEN_ALONE, clause) for clause in clauses_of(text))


def skill_asked(text: str) -> str | None:
    """`lift`, `push` or `place`, if the text asks for that with one object, named by its colour."""
    words = without_courtesy(text)
    if (purpose := _PURPOSE.search(words)) and not _AGAINST.search(purpose[0]):
        words = words[: purpose.start()]
    named = {m["colour"] or m["later"] for m in re.finditer(rf"\b{_THINGS['OBJECT']}\b", words)}
    if len(named) != 1 or is_bare_stop(text):
        return None
    for name, pattern in _THINGS.items():
        words = re.sub(rf"\b{pattern}\b", name, words)
    words = re.sub("OBJECT (?:that is |thats )?(?:lying |sitting )?on TABLE ", "OBJECT ", words)
    words = re.sub("^BOWL is where OBJECT (?:goes|belongs|should go)$", "put OBJECT in BOWL", words)
    if re.search(r"\bplease\b", text.casefold()):  # it makes a request of "OBJECT in BOWL"
        words = re.sub("^OBJECT (in BOWL|on MAT)$", r"get OBJECT \1", words)
    for reading in (words, _as_command(words)):
        for skill, request in _REQUESTS.items():
            if "OBJECT" in reading and request.fullmatch(reading):
                return skill
    return None


def _as_command(words: str) -> str:
    """Turns "i want OBJECT lifted" into "lift OBJECT". Empty for any other kind of sentence."""
    if wanted := _WANTED.fullmatch(words):
        verb, rest = _plain(wanted[1]), wanted[2]
        if _VERB.fullmatch(verb):
            rest = re.sub(r" and (\w+)", lambda m: f" and {_plain(m[1])} it", rest)
            return f"{verb} OBJECT{rest}"
        return f"get OBJECT {wanted[1]}{rest}"
    if verbless := _VERBLESS.fullmatch(words):
        return f"get OBJECT {verbless[1] or verbless[2]}"
    return ""


def _plain(word: str) -> str:
    """The plain form of one of the grammar's verbs. Other words stay as they are."""
    stem = re.sub("(?:ed|ing)$", "", word)
    guesses = (v.PARTICIPLES.get(word, word), stem, stem + "e", stem[:-1]) if stem != word else ()
    return next(filter(_VERB.fullmatch, guesses), v.PARTICIPLES.get(word, word))
