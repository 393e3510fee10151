"""What Argo CD, Flux and helmfile deploy, and guesses at the rest. Start at `index`."""
