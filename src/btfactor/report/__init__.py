"""Tear sheets and comparisons, each one offline HTML file."""
