"""`python -m btfactor` is the btfactor command."""

from btfactor.cli import program

if __name__ == "__main__":
    program()
