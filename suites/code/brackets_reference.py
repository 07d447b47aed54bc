def is_balanced(text):
    closers = {"(": ")", "[": "]", "{": "}"}
    awaited = []
    for character in text:
        if character in closers:
            awaited.append(closers[character])
        elif character in ")]}" and (not awaited or awaited.pop() != character):
            return False
    return not awaited
