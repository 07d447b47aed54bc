import re


def decode(text):
    while "[" in text:
        text = re.sub(r"([0-9]+)\[([a-z]*)\]", lambda match: int(match[1]) * match[2], text)
    return text
