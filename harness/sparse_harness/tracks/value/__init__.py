"""The value track: how well do a learner's features support linear policy evaluation?"""
