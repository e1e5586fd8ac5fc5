"""What the simulated operator makes of a prompt."""

import re
from collections.abc import Sequence

from hil.errors import InputError

_VERBS = dict.fromkeys(["place", "put", "mount", "insert", "install", "restore"], "place")
_VERBS |= {"remove": "remove", "take": "remove", "unmount": "remove"}
# Changes to the room that no scene can make. A text with none of these verbs is only a pause.
_OTHER_VERBS = re.compile(
    "add|adjust|aim|attach|block|change|close|connect|cover|detach|disconnect|flip|hang|hold|lift"
    "|lower|move|open|plug|point|raise|replace|rotate|set|shift|sit|slide|stand|swap|switch|tilt"
    "|turn|uncover|unplug|walk"
)
_NOUNS = dict.fromkeys(["plate", "reflector"], "plate")
_NOUNS |= dict.fromkeys(["surface", "ris", "board", "everything"], "surface")
_NOUNS |= dict.fromkeys(["object", "target"], "object")
_CLAUSES = re.compile(r"[,;:.!?]|\b(?:and|then|please|now|next|first)\b")
_SWAP = re.compile(r"\b(?:replace|swap|exchange)\b(.*?)\b(?:with|by|for)\b")
_WHERE = re.compile(r"\b(?:in|into|on|onto|over|at|from|of|before|behind|beside|near|where)\b.*")


def actions_for(
    text: str, action: str, things: Sequence[str], surfaces: Sequence[str], last: str = "place"
) -> list[str]:
    """For `Scene.act`. `action` is what the job says that the prompt means, if it knows.

    `last` is the latest action, whose thing is "it".
    """
    if action.startswith("shift"):  # the receiving antenna, as a calibration asks
        if "antenna" not in things:
            raise _refusal(text, things)
        return [action]
    if action in ("place", "remove") and things == ("object",):
        return [action]
    wording = _SWAP.sub(r"remove \1, place", text.lower())
    clauses = [words for part in _CLAUSES.split(wording) if (words := re.findall(r"\w+", part))]
    if action in ("place", "remove") and not any(words[0] in _VERBS for words in clauses):
        clauses = [[action]]
    names = {name.lower(): name for name in surfaces}
    actions: list[str] = []
    thing, surface = [*last.split(), "object", ""][1:3]
    for verb, *rest in clauses:
        if verb not in _VERBS:
            if action == "continue" and (_OTHER_VERBS.fullmatch(verb) or "plate" in [verb, *rest]):
                raise _refusal(text, things)
            continue
        what, doing = _WHERE.sub("", " ".join(rest)).split(), _VERBS[verb]
        if "nothing" in what:
            doing, thing = "remove", "surface"
        elif known := [_NOUNS.get(word, "surface") for word in what if word in _NOUNS | names]:
            thing = "plate" if "plate" in known else known[0]
            surface = surface if actions else ""
        elif set(what) - {"it", "back", "again", "away", "out"}:
            thing = ""
        if things == ("object",) and not thing:
            thing = "object"  # a scene of one object is of whatever the operator calls it
        if thing not in things:
            raise _refusal(text, things)
        surface = next((names[word] for word in rest if word in names), surface or surfaces[0])
        actions.append(doing if thing == "object" else f"{doing} {thing} {surface}")
    return sorted(actions, key=lambda done: done.startswith("place"))  # first make room


def _refusal(text: str, things: Sequence[str]) -> InputError:
    loose = ", the ".join(thing for thing in things if thing != "antenna")
    able = f"only place or remove the {loose}" if loose else "change nothing"
    return InputError(
        f'The simulated operator cannot do "{text}": in this scene it can {able}. To rehearse '
        f'without the change, add prompts = {{ "{text}" = "" }} under [simulation].'
    )
