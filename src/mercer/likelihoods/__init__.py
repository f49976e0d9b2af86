"""How labels depend on latent values: the softmax with its bounds, logit and probit."""
