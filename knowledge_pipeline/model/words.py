"""Numbers in sentences."""


def count(number: int, one: str, many: str = "") -> str:
    """As in "1 chunk" and "1,200 chunks". `many` is for words that do not just take an s."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"
