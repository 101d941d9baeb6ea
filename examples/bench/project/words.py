"""The code under test."""


def distinct(words):
    """Return the words without repeats, in the order in which they first appear."""
    seen = []
    for word in words:
        if word not in seen:
            seen.append(word)
    return seen


def ranked(words):
    """Return the words from the longest to the shortest."""
    return sorted(words, key=len, reverse=True)
