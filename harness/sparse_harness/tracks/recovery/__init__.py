"""The recovery track: does a learner find the true latents, and their sparse dynamics?"""
