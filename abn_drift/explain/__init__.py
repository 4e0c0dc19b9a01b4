"""What follows an alarm: its cause in words, its place, its harm, and the report. It decides nothing.

`explainer` builds an `Explanation` from an `analysis` of the batch, whose parts `cause`, `place`, `focus`,
`content`, `mix`, `mistakes` and `effect` measure. `summary`, `plots`, `report` and `image_table` present
it. `breakdown` explains each part of a batch, and `audit` measures a detector on a user's clean images.
"""
