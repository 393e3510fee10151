"""What Argo CD, Flux, helmfile and Terraform deploy, and guesses at the rest."""
