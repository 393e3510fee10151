"""Terraform as a format. It is evaluated here, and never run.

`layout` finds the roots, and `roots` evaluates each through `modules` and `evaluation`. A value
keeps the sites that could change it (`values`). One resource of a root is a unit (`applied`),
which lists `edits` at those sites and knows the other `readers` of a line.
"""
