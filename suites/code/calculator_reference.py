import re


def calculate(text):
    tokens = ["end", *reversed(re.findall(r"[0-9]+|\S", text))]

    def factor():
        token = tokens.pop()
        if token == "-":
            return -factor()
        if token != "(":
            return int(token)
        value = expression()
        tokens.pop()
        return value

    def term():
        value = factor()
        while tokens[-1] in ("*", "/"):
            operator, other = tokens.pop(), factor()
            if operator == "*":
                value *= other
            else:
                quotient = abs(value) // abs(other)
                value = quotient if (value < 0) == (other < 0) else -quotient
        return value

    def expression():
        value = term()
        while tokens[-1] in ("+", "-"):
            value += term() if tokens.pop() == "+" else -term()
        return value

    return expression()
