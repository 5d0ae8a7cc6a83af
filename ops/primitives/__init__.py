"""The structural primitives, which composites expand into.

They appear only in plans, so they may hold sizes as attributes, and they trust their callers to
have checked the operands.
"""
