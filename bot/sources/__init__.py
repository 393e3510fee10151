"""Find the text that owns a live object, edit it, and prove the edit.

- `formats/` renders manifests, Helm, Kustomize and Terraform, and lists text edits to try.
- `subjects/` knows each kind of object: how to tell it in a source, and what it may become.
- `deployers/` reads Argo CD, Flux, helmfile and Terraform into `DeployedSource`s.
- `index/` lists those once for a commit, and says who owns an object and who else reads a file.
- `edit/` tries edits until one is proved, and `diff/` reads other people's changes.

`proposals` makes pull requests of edits, and `reach` checks them against other clusters' reports.
Any step may raise `Refused`.
"""
