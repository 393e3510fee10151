"""Findings: each rule is a plain function that yields what it finds."""
