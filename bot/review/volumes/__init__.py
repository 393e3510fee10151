"""Claims that could be smaller, and the steps to shrink them.

Growth is the slope of the line that best fits the daily peaks, and never below zero. See
docs/findings.md for what users are told.
"""
