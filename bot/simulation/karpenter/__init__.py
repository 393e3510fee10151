"""What a NodePool's budgets, limits, `minValues` and timer allow."""
