"""What a commit deploys, whose source each part of it is, and who else reads a file.

`source_index` lists it, once. `candidates` narrows by marks and the mapping, and `ownership` by
equality and then by `likeness` of names. `readers` finds all else that an edit could reach.
"""
