"""The strategies that ship with btfactor."""
