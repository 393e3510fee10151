"""Which deployment owns a live pool, and whether its files may be edited.

`candidates` narrows by marks and the mapping, and `choice` by equality and then by name.
`readers` (with `installers` and `other_tools`) and `generated` can still rule the edit out.
"""
