"""The stored form of the meters' state, which docs/guarantees.md describes.

A transaction's `changes` become `records` in a partition's `journal`, and `rebuild` turns those back into a store.
`transfer` packs meters for exports. Both carry a `description` of their fields, which `conversion` follows.
"""
