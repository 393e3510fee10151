"""A cluster as its autoscalers see it: pools, blockers, the week, the forecast and the fit."""
