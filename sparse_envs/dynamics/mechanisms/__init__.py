"""Non-linear dynamics in which each latent has its own mechanism, which reads only its parents."""
