"""The btfactor command."""
