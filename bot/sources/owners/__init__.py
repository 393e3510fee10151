"""Which deployment owns a live pool, and whether its files may be edited.

`candidates` narrows by marks and the mapping, and `choice` by equality and then by name.
`readers` and `generated` can still rule the edit out.
"""
