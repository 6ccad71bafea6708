"""The `supervised` reference, which is trained on the true latents."""
