"""Markov chains: one move, the run until they agree, and the measures of that."""
