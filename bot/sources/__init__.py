"""Find the text that owns a pool, edit it, and prove the edit. Start at `pools.edit_pool`.

1. `deployers/` lists what the repositories deploy, as `deployments`. Each holds a unit that can
   be rendered: one of `directories`, `helm/` or `kustomize/`.
2. `owners/` picks the deployment that equals the live pool, and finds who else reads its files.
3. `manifests` splices a plain file, and `experiment/` tries edits to a chart or an overlay.
   Either result must pass a proof.

`terraform/` takes the same steps with an evaluator of its own. Any step may raise `Refused`.
`proposals` makes pull requests of the edits, and `difference/` reads other people's changes.
"""
