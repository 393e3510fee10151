"""Checks of a pool's settings: findings in a review, and notes on a change that causes them."""
