"""Reading what a rescore answers."""


def counts(view):
    return [view[name] for name in ("scored", "passed", "flipped", "errors", "skipped")]


def flipped(view):
    return [flip["attempt_id"] for flip in view["flips"]]
