"""Latent variable models: probabilistic PCA, the GPLVM and the dynamical model."""
