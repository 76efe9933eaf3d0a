"""`python -m btfactor` is the btfactor command."""

from btfactor.cli import main

if __name__ == "__main__":
    main()
