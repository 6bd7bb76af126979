"""The English in which the arm's three skills can be asked for. The lists are model-written.

Each is a regular expression over lower-case words with no apostrophes. A word belongs here only if
no sentence that the grammar builds with it can forbid, postpone or merely describe an action.
"""


def one_of(phrases: str) -> str:
    """A group for any of these comma-separated patterns, with the longest tried first."""
    patterns = [" ".join(phrase.split()) for phrase in phrases.split(",")]
    return f"(?:{'|'.join(sorted(patterns, key=len, reverse=True))})"


# Things.
COLOUR = one_of("red, green, blue, yellow, purple, violet, crimson, scarlet")
OBJECT = one_of(
    """cube, block, box, brick, die, dice, square, ball, sphere, orb, marble, globe, bead, cylinder,
    puck, can, drum, spool, tube, disc, disk, peg, barrel, one, object, thing, item, piece, toy,
    shape, canister, tin, roller, chunk, cuboid"""
)
LOOK = one_of("little, small, tiny, bright, round, plastic, wooden, shiny")
BOWL = one_of("bowl, dish, container, basket, cup, bin, pot, vessel, tub, basin")
BOWL_LOOK = one_of("white, empty, round, little, small, big, nearby, waiting")
MAT = one_of(
    """mat, placemat, zone, pad, area, strip, patch, region, target, goal, rectangle, square, spot,
    marker, mark, stripe, rug, carpet"""
)
MAT_LOOK = one_of(
    "black, dark, marked, target, goal, flat, designated, rectangular, landing, rubber"
)
TABLE = one_of("table(?: ?top| surface)?, (?:work )?surface, desk, ground, floor, (?:work)?bench")

# Verbs, in their plain form.
FIND = one_of(
    """find, locate, spot, see, look for, look at, go to, go for, go over to, move to, approach,
    reach for, reach out for, reach down to, reach toward, reach towards"""
)
GRASP = one_of(
    """grab, grasp, grip, seize, clasp, clutch, snatch, snag, pinch, pluck, nab, take, get, fetch,
    pick, pick out, collect, retrieve, hold, (?:take|get|grab|catch) a?hold of, get a grip on,
    (?:grab|hold|latch|clamp) (?:onto|on to),
    close (?:the|your) (?:gripper|jaws?|fingers) (?:on|around)"""
)
LIFT = one_of("lift, raise, hoist, elevate, heave, heft, uplift, levitate, suspend, pickup")
LIFT_WITH_UP = one_of(
    "bring, move, pull, haul, scoop, carry, draw, boost, hike, jack, winch, whisk, yank, gather"
)
PUSH = one_of("push, slide, shove, nudge, scoot")
PUSH_TO = one_of(
    """sweep, drag, pull, drive, steer, guide, glide, bump, roll, shift, shunt, slip, skid, prod,
    poke, tap, knock, brush, ease, edge, inch, herd, usher, propel, press, budge, shuffle, scooch,
    skate, coax, shepherd, bulldoze, thrust, jostle, work, man(?:eu|oeu)v(?:er|re), navigate,
    direct, walk, swipe, scrape, rake, plou?(?:w|gh), urge, slither"""
)
PUT = one_of(
    """put, place, drop, set, deposit, stow, store, stash, pop, stick, plop, plonk, plunk, lay,
    lower, load, insert, tuck, dump, toss, chuck, bung, dunk, position, pack, tidy, slip, rest,
    settle, nestle, land, sink, park, plant, sit, stuff, add, file, slot, drop off"""
)
CARRY = one_of("carry, take, transport, ferry, fetch, haul")
MOVE = one_of(
    "move, get, bring, transfer, relocate, shift, deliver, send, convey, reposition, return"
)
PARTICIPLES = {
    **{"held": "hold", "taken": "take", "took": "take", "brought": "bring", "slid": "slide"},
    **{"swept": "sweep", "driven": "drive", "stuck": "stick", "laid": "lay", "sent": "send"},
    **{"carried": "carry", "tidied": "tidy", "ferried": "ferry", "got": "get", "drawn": "draw"},
}

# Where to, and how.
UP = one_of(
    """up, upwards?, aloft, skywards?, airborne, overhead, (?:in|into) (?:the )?(?:mid ?)?air,
    (?:off|off of|from|above|over|clear of|away from) TABLE, high, higher, vertically,
    (?:towards?|to) the (?:sky|ceiling), (?:in|into) your (?:gripper|hand|grip), nice and high,
    (?:by )?a (?:few|couple of) (?:centimet(?:er|re)s|cm|inches)"""
)
INTO = one_of("in, into, in to, inside, inside of, within, to")
ONTO = one_of("to, onto, on to, on, on top of, into, in, inside, towards?, in the direction of")
ALONG = one_of("(?:along|across|over|on) TABLE, over, across, along, sideways, back, to the right")
WITHOUT_LIFTING = one_of(
    """(?:but )?(?:without|no|rather than|instead of) (?:lifting|raising|picking|grabbing|grasping)
    (?:up )?(?:it|OBJECT)?(?: ?up)?(?: off TABLE)?,
    (?:but |and )?(?:dont|do not) (?:lift|raise|pick|grab) it(?: up)?,
    (?:while )?keeping it (?:flat )?on TABLE"""
)

# Words that may stand anywhere, and change nothing.
COURTESY = one_of(
    """please, pretty please, pls, plz, kindly, thanks(?: a lot| so much| in advance)?, cheers,
    thank you(?: very much| so much)?, many thanks, thx, for me, for us, (?:right )?now,
    right away, straight away, immediately, at once, asap, as soon as (?:possible|you can), just,
    simply, possibly, maybe, perhaps, (?:very )?(?:gently|carefully|slowly|quickly|softly|smoothly),
    firmly, neatly, safely, securely, steadily, lightly, delicately, swiftly, cautiously, directly,
    with care, real quick, really, actually, quietly, cleanly, gradually, promptly, precisely,
    for a change, for a start, to start(?: with)?, to begin(?: with)?, at your convenience,
    (?:that|it) would be (?:great|nice|lovely|helpful), thatd be (?:great|nice|lovely|helpful),
    if (?:you would|youd) be so kind, (?:id|i would) appreciate (?:it|that)$, much appreciated,
    nice and (?:easy|slow|gently), slightly, a (?:little )?bit, all the way,
    (?:with|using) (?:your|the) (?:gripper|hand|claw|arm|fingers|jaws?),
    without dropping (?:it|anything), if you (?:can|could|would|will|please|dont mind|wouldnt mind),
    if possible, (?:if )?(?:its|it is) not too much trouble, when(?:ever)? you can,
    (?:when|whenever|once) (?:youre |you are )?ready,
    (?:when|whenever|if) you (?:get|have) (?:a|the) (?:chance|moment|minute|second|sec)"""
)
OPENING = one_of(
    """hey(?: there)?, hi(?: there)?, hello(?: there)?, yo, good (?:morning|afternoon|evening), ok,
    okay, alright, all right, right, so, well, and, then, next(?: up)?, first(?: of all)?, also,
    finally, lastly, after that, this time, yes, yeah, great, good(?: job)?, nice, um, uh, oh,
    excuse me, sorry, listen, one more(?: thing| time)?, (?:tidy|clean) up, sure, fine, cool, do,
    robot(?: arm)?, arm, buddy, mate, (?:my )?friend, dear, come on, go on, quick,
    (?:new |next )?(?:task|instruction|command), (?:do me a favou?r|be a dear)(?: and)?"""
)
CLOSING = one_of(
    """robot, buddy, mate, (?:my )?friend, ok, okay, alright, (?:will|would|can|could) you, next,
    first, again, somehow, if youre able, too, as well, instead, then, this time, a little,
    for a (?:moment|second|sec|bit|while|few seconds)"""
)

# What may come before a plain verb, before a verb in any form, and around a wish.
_YOU, _YOU_COULD = "(?:you|the arm|the robot)", "you (?:could|would|can|might)"
ASKING = one_of(
    f"""(?:can|could|would|will) (?:you|u|we)(?: be able to| like to| care to| manage to)?,
    (?:would|could|will) you be (?:so|as) (?:kind|good) (?:as )?to, be (?:so )?kind enough to,
    (?:i|we) (?:want|need|would like|would love|ask|require|command|order) {_YOU} to,
    (?:id|wed) (?:like|love) (?:for )?{_YOU} to, (?:im|i am) asking you to,
    (?:can|could|may) i (?:ask|get|trouble) you to, (?:can|could) i have you,
    {_YOU} (?:should|must|needs? to|have to|has to|ought to|are to),
    are you able to, would you be (?:willing|happy) to, care to, want to, i wish you would,
    (?:youll|you will) (?:need|have) to, (?:im|i am) (?:going to|gonna) need you to, come(?: and)?,
    i (?:ask|request|insist) that you, the (?:plan|idea) is to, show me (?:that )?you can,
    you (?:may|can), we (?:need|have) to, lets(?: have you| see you)?, let us, try (?:to|and),
    attempt to, go(?: ahead| on)?(?: and)?, proceed to, feel free to, help(?: me)?(?: to)?,
    (?:your|the) (?:next |first |new )?(?:task|job|goal|mission|objective|step) is(?: to)?,
    all you (?:need|have) to do is, what i (?:want|need) you to do is, (?:its |it is )?time to,
    (?:make|be) sure (?:to|you|that you), remember to, (?:dont|do not) forget to, why dont you,
    why not, (?:would it be|is it) possible (?:for you )?to, (?:do you )?think {_YOU_COULD},
    (?:is there )?any chance {_YOU_COULD}, i (?:was wondering|wonder) (?:if|whether) {_YOU_COULD},
    i was hoping {_YOU_COULD}, see if you can,
    use (?:your|the) (?:gripper|hand|claw|arm) (?:to|and), reach (?:out|down|over) and"""
)
ASKING_ANY_FORM = one_of(
    """(?:would you |do you )?mind, (?:how|what) about(?: you)?, try, (?:start|begin)(?: by)?,
    have a (?:go|try) at, help me(?: by| with)?, (?:fancy|feel like), work on,
    (?:it would|itd) (?:be (?:great|nice|good|helpful|lovely)|help) if you(?: could| would)?,
    (?:i would|id) (?:really )?(?:appreciate|love|like)(?: it)? if you(?: could| would)?,
    (?:i would|id) be (?:grateful|glad|happy) if you(?: could| would)?,
    (?:i would|id) appreciate (?:you|your)"""
)
WISH = one_of(
    """(?:i|we) (?:want|need|would like|would love)(?: to (?:see|have))?, get, have, make,
    (?:id|wed) (?:like|love)(?: to (?:see|have))?, (?:can|could|may) (?:i|we) (?:get|have),
    (?:make sure|ensure|see to it)(?: that)?"""
)
DUTY = one_of("should, must, needs to, has to, ought to, is to, has got to")

# These only choose the reason that is given, unless a policy's own sentences are unknown.
STOP = one_of(
    """stop(?:ped|ping)?, halt, freeze, pause, wait, cancel, abort, quit, cease, enough, whoa, woah,
    never ?mind, hold (?:on|off|still|position), hang on, stand (?:by|down|still), stay, emergency,
    scratch that, forget (?:it|that)"""
)
STOP_WHEN_ALONE = one_of("hold, hold it, hold up, hold that, drop it, leave it, easy, careful")
NEGATION = one_of(
    """no, not, nope, never, none, nothing, neither, nor, cannot,
    (?:do|does|did|ca|wo|should|must|would|could|need|is|are)nt, avoid, refrain, ignore, skip,
    forget, except, alone, untouched, forbid(?:den)?, prohibited, hands off, off limits,
    (?:keep|stay|steer|get) (?:away|clear|off), anything but"""
)
QUESTION = one_of("is, are, was, were, did, does, have you, has, what, whats, where, why, how, who")
